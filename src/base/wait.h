#pragma once

#include <stop_token>

#include "base/error.h"
#include "base/units.h"

// Waits that end at once, with Stopped(), when their token is stopped.
namespace tidemark {

inline constexpr Duration kForever = std::chrono::years(100);

// Whether `fd` became ready for the poll(2) `events` within `timeout`. A connection that the peer
// has closed counts as ready.
Result<bool> WaitForFd(int fd, short events, Duration timeout, const std::stop_token& stop);

Status Sleep(Duration duration, const std::stop_token& stop);

// A stop source that also stops when `parent` or `other` does. For any number of threads.
class ChildStop {
 public:
  explicit ChildStop(const std::stop_token& parent, const std::stop_token& other = {})
      : link_(parent, Forward{source_}), other_link_(other, Forward{source_}) {}

  std::stop_token token() const { return source_.get_token(); }
  void Stop() { source_.request_stop(); }

 private:
  struct Forward {
    std::stop_source source;
    void operator()() const { source.request_stop(); }
  };

  std::stop_source source_;
  std::stop_callback<Forward> link_;
  std::stop_callback<Forward> other_link_;
};

}  // namespace tidemark
