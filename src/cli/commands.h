#pragma once

#include <cstdint>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"

namespace tidemark::cli {

enum ExitStatus : uint8_t {
  kExitOk = 0,       // Finished, or an endless feed was stopped by a signal.
  kExitFailed = 1,   // The feed failed, or a bounded one was interrupted.
  kExitRefused = 2,  // Nothing was started.
};

// The command line. Each command reads the members that it has flags for.
struct Arguments {
  std::string source;
  std::string statement;
  std::vector<std::string> targets;
  std::vector<std::string> with;
  std::string state = "./tidemark-data";
  std::string max_memory = "256MB";
  std::string slot;
  bool orphans = false;
};

ExitStatus Tail(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Run(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Drop(const Arguments& arguments, const std::stop_token& stop);
ExitStatus Check(const Arguments& arguments, const std::stop_token& stop);

// Prints `error` with its remedy on stderr, and returns `status`.
ExitStatus Report(const Error& error, ExitStatus status);

}  // namespace tidemark::cli
