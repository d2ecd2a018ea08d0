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
  double latency_seconds = 0;                                   // Their sum.

  LabelTotals& operator+=(const LabelTotals& other);
};

struct SampledMessage {
  Timestamp at;
  std::string topic;
  std::string key;
  std::string value;
};

class FeedMeter;

// The meters of a process. It outlives them. For any number of threads.
class Meters {
 public:
  void CountFailure(const std::string& label);
  // By metrics_label. No counter in it ever falls.
  std::map<std::string, LabelTotals> Totals() const;
  // Of the job's pipelines that run here, newest first.
  std::vector<SampledMessage> SampleOf(int64_t job) const;

 private:
  friend class FeedMeter;

  mutable std::mutex mutex_;  // Before a meter's own.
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

  // The pipeline runs between these two.
  void Begin(Subject subject, Instant now = MonotonicNow());
  void End();

  // What its delivery waits for from now on. While it waits for the source and a batch is being
  // encoded, that counts for the encoder.
  void Enter(Stage stage, Instant now = MonotonicNow());
  void CountEncoding(int change, Instant now = MonotonicNow());

  // `committed` is that of the oldest row, and nothing for a scan.
  void Accept(uint64_t messages, uint64_t bytes, std::optional<Timestamp> committed);
  // All that was accepted is flushed.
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

  // These need the lock.
  Stage WaitedFor() const;
  void Charge(Instant now);
  LabelTotals TotalsAt(Instant now) const;
  std::optional<Stage> StallAt(Instant now) const;

  Meters& meters_;
  mutable std::mutex mutex_;
  std::optional<Subject> subject_;
  FeedCounters earlier_;  // Before the last Begin.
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
