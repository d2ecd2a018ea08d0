#pragma once

#include "sink/kind.h"

namespace tidemark {

// webhook-https://host/path and webhook-http://host/path
OpenSink OpenWebhookSink;

}  // namespace tidemark
