#pragma once

#include <cstddef>
#include <functional>

#include "base/error.h"

namespace tidemark {

// Calls `work` for each index below `count`, on up to `threads` threads, of which the caller's is
// one. It is for work that waits for a network. No call begins after one has failed, and the first
// failure is returned once the running calls have ended.
Status RunInParallel(size_t count, size_t threads, const std::function<Status(size_t index)>& work);

}  // namespace tidemark
