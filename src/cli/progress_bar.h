#pragma once

#include <thread>

#include "source/source.h"

namespace tidemark::cli {

// Draws a bar below the log while a scan runs, until the returned thread is stopped.
std::jthread ShowProgressBar(const ScanProgress& progress);

}  // namespace tidemark::cli
