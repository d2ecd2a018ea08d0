#pragma once

#include "sink/registry.h"

namespace tidemark {

// s3://bucket/dir
OpenSink OpenS3Sink;

}  // namespace tidemark
