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
  std::array<float, kStageNames.size()> waited_seconds{};  // Since the previous point.
};

// Records the last half hour of each job that has not ended, in memory, for the console's charts.
// Its own thread samples `jobs`, which must outlive the history. Any number of threads may read it.
class History {
 public:
  explicit History(Jobs& jobs);

  // Returns the job's last `count` points, oldest first.
  std::vector<HistoryPoint> Last(int64_t job, size_t count = SIZE_MAX) const;

 private:
  struct Reading {
    Instant at;
    FeedCounters flow;
  };
  struct Track {
    std::deque<Reading> readings;  // The readings within the window that rates are computed over.
    std::deque<HistoryPoint> points;
  };

  static void Extend(Track& track, const JobView& job);
  Status Record();

  Jobs& jobs_;
  mutable std::mutex mutex_;
  std::map<int64_t, Track> tracks_;
  std::jthread recorder_;  // Last, since the thread uses the other members.
};

}  // namespace tidemark::web
