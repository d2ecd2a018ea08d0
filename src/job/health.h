#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "job/view.h"

namespace tidemark {

// One reason why a job needs attention, or has stalled.
struct Concern {
  // What kind of thing is wrong. It names no table and quotes no error, so anyone may see it.
  std::string summary;
  Error error;
  std::string table;  // The table in trouble, if the concern is about one.
  int64_t blocking_pid = 0;
};

// How a job is doing. The listing, the console, /readyz, the metrics and the log all show this.
struct Health {
  enum class State : uint8_t {
    kMoving,          // It is delivering rows, and nothing is wrong.
    kIdle,            // It has no rows to deliver, and nothing is wrong.
    kNeedsAttention,  // It misses rows, is in danger, or was stopped by an error.
    kStalled,         // It should be delivering, and has not been able to for a while.
    kStopped,         // A user has stopped it, or it has finished.
  };
  static constexpr std::array<std::string_view, 5> kStateNames{"moving", "idle", "needs_attention",
                                                               "stalled", "stopped"};

  State state = State::kIdle;
  // The most urgent first. Empty unless the job needs attention or has stalled.
  std::vector<Concern> concerns;
  // What a stalled job waits for: a stage's name, or "worker".
  std::optional<std::string_view> stalled_at;

  std::string_view name() const { return kStateNames.at(static_cast<size_t>(state)); }
  // The first concern's cause and remedy. Empty if there is none.
  std::string Reason() const { return concerns.empty() ? "" : concerns.front().error.ToString(); }
  // Finishes a sentence about the job, as in "has stalled at its sink". Anyone may see it.
  std::string Summary() const;
};

// The only place that decides a job's health.
Health HealthOf(const JobView& job, Timestamp now = Timestamp::Now());

// Says what the job is doing, or what it holds and how to free that. Empty once it is released.
std::string RunningStatus(const JobView& job, const Health& health);

}  // namespace tidemark
