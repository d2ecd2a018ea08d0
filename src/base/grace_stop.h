#pragma once

#include <stop_token>
#include <thread>

#include "base/wait.h"

namespace tidemark {

// Gives work a limited time to finish after a stop: token() is stopped `grace` after `parent` is.
// Owns a timer thread, which the destructor joins.
class GraceStop {
 public:
  GraceStop(const std::stop_token& parent, Duration grace)
      : timer_([this, parent, grace](const std::stop_token& done) {
          const ChildStop either(parent, done);
          (void)Sleep(kForever, either.token());
          if (Sleep(grace, done)) source_.request_stop();
        }) {}

  std::stop_token token() const { return source_.get_token(); }

 private:
  std::stop_source source_;
  std::jthread timer_;
};

}  // namespace tidemark
