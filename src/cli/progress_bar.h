#pragma once

#include <thread>

#include "job/job.h"

namespace tidemark::cli {

// Draws a bar below the log while a scan runs, until the returned thread is stopped.
std::jthread ShowProgressBar(const Job& job);

}  // namespace tidemark::cli
