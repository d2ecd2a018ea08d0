#pragma once

#include "sink/registry.h"

namespace tidemark {

// postgres://...?mode=log
OpenSink OpenLogSink;
// postgres://...?mode=mirror
OpenSink OpenMirrorSink;

}  // namespace tidemark
