#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "job/view.h"

namespace tidemark {

// Looks at `jobs()` once a second, until the thread is stopped. It logs when a running job comes to
// need attention or stalls, and when it recovers. The causes are logged where they arise.
std::jthread LogHealth(std::function<Result<std::vector<JobView>>()> jobs);

}  // namespace tidemark
