#pragma once

#include <atomic>
#include <cstddef>
#include <string>

#include "base/error.h"
#include "base/monitor.h"

namespace tidemark::changelog {

// The disk space that all the logs of a process share. For any number of threads. It must outlive
// the logs.
class Space {
 public:
  explicit Space(size_t limit_bytes) : monitor_(limit_bytes) {}

  // Adds `bytes` to `held`, unless the logs would then take more than `share` of their limit, or
  // leave less than a tenth of the file system of `directory` free.
  Status Grow(Reservation& held, size_t bytes, double share, const std::string& directory);
  // Whether some log has just lacked room, so that all should give up their history.
  bool is_short() const { return MonotonicNow() < short_until_.load(); }

  Monitor& monitor() { return monitor_; }
  const Monitor& monitor() const { return monitor_; }

 private:
  Monitor monitor_;
  std::atomic<Instant> short_until_{};
};

}  // namespace tidemark::changelog
