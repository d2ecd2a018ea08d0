#pragma once

#include <array>
#include <deque>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/timestamp.h"
#include "base/units.h"
#include "feed/meter_reading.h"

namespace tidemark {

// A feed has stalled once it has waited this long for one step, or has failed for this long.
inline constexpr Duration kStallTime = std::chrono::seconds(15);
// A source may be silent for longer, as while a large transaction arrives.
inline constexpr Duration kSilenceTime = std::chrono::seconds(60);

// In seconds. The last bucket has no bound.
inline constexpr std::array kLatencyBounds{0.005, 0.01,  0.025, 0.05,  0.1,   0.25,
                                           0.5,   1.0,   2.5,   5.0,   10.0,  30.0,
                                           60.0,  300.0, 600.0, 900.0, 3600.0};

// What the feeds of one metrics_label have done in this process.
struct LabelTotals {
  FeedCounters flow;
  uint64_t failures = 0;
  uint64_t running = 0;
  std::array<uint64_t, kLatencyBounds.size() + 1> latencies{};  // Messages, by bucket.
  double latency_seconds = 0;                                   // The sum of the latencies.

  LabelTotals& operator+=(const LabelTotals& other);
};

struct SampledMessage {
  Timestamp at;
  std::string topic;
  std::string key;
  std::string value;
};

class FeedMeter;

// Adds up the FeedMeters of a process, for metrics and the console. Must outlive those meters. For
// any number of threads.
class Meters {
 public:
  void CountFailure(const std::string& label);
  // Returns the totals by metrics_label. No counter in them ever falls.
  std::map<std::string, LabelTotals> Totals() const;
  // Returns sampled messages from the job's pipelines that run in this process, newest first.
  std::vector<SampledMessage> SampleOf(int64_t job) const;

 private:
  friend class FeedMeter;

  mutable std::mutex mutex_;  // Locked before any FeedMeter's mutex.
  std::set<const FeedMeter*> running_;
  std::map<std::string, LabelTotals> ended_;
};

// Measures one pipeline through all its attempts, once a batch. For any number of threads.
class FeedMeter {
 public:
  struct Subject {
    int64_t job = 0;
    uint32_t shard = 0;
    std::string label;
    Duration checkpoint_interval{};
  };

  explicit FeedMeter(Meters& meters) : meters_(meters) {}

  // The pipeline counts as running from Begin to End.
  void Begin(Subject subject, Instant now = MonotonicNow());
  void End();

  // Says which stage delivery waits for from now on. A wait for the source counts as a wait for the
  // encoder while any batch is being encoded.
  void Enter(Stage stage, Instant now = MonotonicNow());
  void CountEncoding(int change, Instant now = MonotonicNow());

  // Counts messages that go to the sink. `committed` is the oldest row's timestamp, and nothing for
  // a scan.
  void Accept(uint64_t messages, uint64_t bytes, std::optional<Timestamp> committed);
  // Says that all accepted messages are flushed.
  void Confirm(Timestamp now = Timestamp::Now());
  void CountDeadLetters(uint64_t count);
  void AddSample(SampledMessage message);

  // An attempt has failed in the current stage, and another is to follow.
  void NoteRetry(Instant now = MonotonicNow());
  void NoteProgress();

  MeterReading Read(Instant now = MonotonicNow()) const;

 private:
  friend class Meters;

  struct Unflushed {
    Timestamp committed;
    uint64_t messages = 0;
  };
  struct Failing {
    Instant since;
    Instant last;
    Stage stage = Stage::kSource;
  };

  // The caller of these four holds `mutex_`.
  Stage WaitedFor() const;
  void Charge(Instant now);
  LabelTotals TotalsAt(Instant now) const;
  std::optional<Stage> StallAt(Instant now) const;

  Meters& meters_;
  mutable std::mutex mutex_;
  std::optional<Subject> subject_;
  FeedCounters earlier_;  // The counts from before the last Begin.
  LabelTotals totals_;

  Stage stage_ = Stage::kSource;
  Instant entered_;
  Instant charged_;
  int encoding_ = 0;
  Instant encoding_since_;
  std::optional<Failing> failing_;

  FeedCounters accepted_;
  std::vector<Unflushed> unflushed_;
  std::deque<SampledMessage> sample_;
};

}  // namespace tidemark
