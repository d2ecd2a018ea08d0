#pragma once

#include <algorithm>
#include <cstddef>
#include <string_view>

#include "feed/buffer.h"
#include "feed/meter.h"
#include "log/space.h"
#include "source/capture_view.h"
#include "source/transaction.h"

namespace tidemark {

struct Limits {
  size_t memory_bytes = 256 * kMiB;
  size_t disk_bytes = 10240 * kMiB;

  size_t log_bytes = 10240 * kMiB;

  static Result<Limits> Parse(std::string_view max_memory, std::string_view max_disk,
                              std::string_view max_log = "10GB");
};

// A process's budgets for memory and disk, which are the roots of its two trees of monitors, and
// its meters. Must outlive the process's jobs.
class Budgets {
 public:
  Budgets(Limits limits, SpillDirectory directory)
      : memory_(limits.memory_bytes),
        disk_(limits.disk_bytes),
        log_(limits.log_bytes),
        directory_(std::move(directory)) {}

  const Monitor& memory() const { return memory_; }
  const Monitor& disk() const { return disk_; }
  const Monitor& log() const { return log_.monitor(); }
  // `state` and `retention` are as CaptureSpace has them.
  CaptureSpace captures(std::string state, Duration retention) {
    return {std::move(state),
            retention,
            &log_,
            {&backlogs_, &buffers_disk_, &directory_},
            {&fetches_, &disk_, &directory_}};
  }
  const SpillDirectory& directory() const { return directory_; }
  const Meters& meters() const { return meters_; }

 private:
  friend class JobBudgets;

  Monitor memory_;
  Monitor disk_;
  // Buffers get only half of the disk, so that no number of dead sinks can keep a transaction from
  // being merged.
  Monitor buffers_disk_{disk_, disk_.limit_bytes() / 2};
  Monitor backlogs_{memory_, std::min(memory_.limit_bytes() / 8, 16 * kMiB)};
  Monitor fetches_{memory_, std::min(memory_.limit_bytes() / 8, 16 * kMiB), kMiB};
  changelog::Space log_;
  const SpillDirectory directory_;
  Meters meters_;
};

// One job's share of the process's budgets, with a monitor for each stage. Must outlive every
// reservation that is made from it.
class JobBudgets {
 public:
  explicit JobBudgets(Budgets& process);

  TransactionSpace transaction();
  BufferSpace buffer();
  SpillSpace scans() { return {&scans_, &transaction_disk_, &directory_}; }
  SpillSpace sink() { return {&sink_, &buffer_disk_, &directory_}; }

  const SpillDirectory& directory() const { return directory_; }
  Meters& meters() { return meters_; }
  size_t memory_bytes() const { return memory_.used_bytes(); }
  size_t disk_bytes() const { return buffer_disk_.used_bytes() + transaction_disk_.used_bytes(); }

 private:
  const SpillDirectory& directory_;
  Meters& meters_;
  Monitor memory_;
  Monitor changes_;
  Monitor sorting_;
  Monitor scans_;
  Monitor buffer_;
  Monitor spilling_;
  Monitor sink_;
  Monitor transaction_disk_;
  Monitor buffer_disk_;
};

}  // namespace tidemark
