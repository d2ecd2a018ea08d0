#include "web/history.h"

#include <algorithm>

#include "base/contained.h"
#include "base/wait.h"
#include "feed/meter.h"

namespace tidemark::web {
namespace {

using namespace std::chrono_literals;
using Seconds = std::chrono::duration<float>;

constexpr Duration kInterval = 2s;
constexpr size_t kPointsMax = 30min / kInterval;

}  // namespace

History::History(Jobs& jobs)
    : jobs_(jobs), recorder_([this](const std::stop_token& stop) {
        do {
          // A failure only leaves a gap in the charts.
          (void)Contained([this] { return Record(); });
        } while (Sleep(kInterval, stop));
      }) {}

Status History::Record() {
  TM_ASSIGN(const std::vector<JobView> jobs, jobs_.ListCached());
  const std::lock_guard lock(mutex_);
  std::map<int64_t, Track> before = std::exchange(tracks_, {});
  for (const JobView& job : jobs) {
    if (job.spec != nullptr && job.lag()) Extend(tracks_[job.id] = std::move(before[job.id]), job);
  }
  return {};
}

void History::Extend(Track& track, const JobView& job) {
  const Reading now{MonotonicNow(), job.activity.pace.flow};
  auto& readings = track.readings;
  // A job's counts start over when it moves to another worker.
  if (!readings.empty() && now.flow.messages < readings.back().flow.messages) readings.clear();
  HistoryPoint point{Timestamp::Now(), Seconds(*job.lag()).count()};
  if (job.activity.wal_bytes) point.wal_bytes = static_cast<float>(*job.activity.wal_bytes);
  if (!readings.empty()) {
    const auto rate = [&](uint64_t FeedCounters::* count) {
      const Reading& first = readings.front();
      return static_cast<float>(now.flow.*count - std::min(first.flow.*count, now.flow.*count)) /
             Seconds(now.at - first.at).count();
    };
    point.messages_per_second = rate(&FeedCounters::messages);
    point.bytes_per_second = rate(&FeedCounters::bytes);
    for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
      const int64_t nanos = now.flow.waited_nanos[stage] - readings.back().flow.waited_nanos[stage];
      point.waited_seconds[stage] = std::max(0.0F, Seconds(Duration(nanos)).count());
    }
  }
  const Duration window = RateWindow(job.spec->options.feed.checkpoint_interval);
  readings.push_back(now);
  if (std::ssize(readings) > window / kInterval) readings.pop_front();
  if (track.points.size() == kPointsMax) track.points.pop_front();
  track.points.push_back(point);
}

std::vector<HistoryPoint> History::Last(int64_t job, size_t count) const {
  const std::lock_guard lock(mutex_);
  const auto found = tracks_.find(job);
  if (found == tracks_.end()) return {};
  const std::deque<HistoryPoint>& points = found->second.points;
  return {points.end() - static_cast<ptrdiff_t>(std::min(count, points.size())), points.end()};
}

}  // namespace tidemark::web
