#pragma once

#include "sink/registry.h"

namespace tidemark {

// file:///dir and nodelocal://1/dir
OpenSink OpenFileSink;

}  // namespace tidemark
