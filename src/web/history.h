#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "job/jobs.h"

namespace tidemark::web {

struct HistoryPoint {
  Timestamp at;
  float lag_seconds = 0;
  float messages_per_second = 0;
  float bytes_per_second = 0;
  std::optional<float> wal_bytes;
  std::array<float, kStageNames.size()> waited_seconds{};  // Since the one before.
};

// The last half hour of each job that has not ended, in memory. For any number of threads.
class History {
 public:
  explicit History(Jobs& jobs);

  // Oldest first.
  std::vector<HistoryPoint> Last(int64_t job, size_t count = SIZE_MAX) const;

 private:
  struct Reading {
    Instant at;
    FeedCounters flow;
  };
  struct Track {
    std::deque<Reading> readings;  // As far back as a rate looks.
    std::deque<HistoryPoint> moments;
  };

  static void Extend(Track& track, const JobView& job);
  Status Record();

  Jobs& jobs_;
  mutable std::mutex mutex_;
  std::map<int64_t, Track> tracks_;
  std::jthread recorder_;  // Last: it uses the others.
};

}  // namespace tidemark::web
