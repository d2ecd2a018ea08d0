#pragma once

#include <stop_token>
#include <thread>

namespace tidemark::cli {

// Turns the first SIGINT, SIGTERM or SIGHUP into a stop, and ends the process if stopping takes
// nearly five seconds. Create the watch before any other thread, so that every thread inherits its
// signal mask.
class SignalWatch {
 public:
  SignalWatch();

  std::stop_token token() const { return stop_.get_token(); }

 private:
  std::stop_source stop_;
  std::jthread thread_;
};

}  // namespace tidemark::cli
