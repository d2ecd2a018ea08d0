#pragma once

#include <algorithm>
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
#include "feed/table_rates.h"
#include "source/scan_progress.h"

namespace tidemark {

// A feed has stalled once it has waited this long for one step, or has failed for this long.
inline constexpr Duration kStallTime = std::chrono::seconds(15);
// A source may be silent for longer, as while a large transaction arrives.
inline constexpr Duration kSilenceTime = std::chrono::seconds(60);

// The time over which a rate is taken. Messages are counted at each flush, so a shorter time would
// show bursts that are not there.
inline Duration RateWindow(Duration checkpoint_interval) {
  return std::clamp<Duration>(4 * checkpoint_interval, std::chrono::seconds(4),
                              std::chrono::minutes(1));
}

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

struct DeadLetter {
  Timestamp at;
  std::string topic;
  std::string key;
  std::string reason;
};

// What only the process that runs a job's pipelines knows of them. The lists have the newest first.
struct FeedDetail {
  std::vector<SampledMessage> sample;
  std::vector<DeadLetter> dead_letters;

  struct Table {
    TableFlow flow;
    std::optional<ScanExtent> scan;
  };
  std::map<uint32_t, std::map<uint32_t, Table>> tables;  // By shard, and then by the table's id.
};

class FeedMeter;

// Adds up the FeedMeters of a process, for metrics and the console. Must outlive those meters. For
// any number of threads.
class Meters {
 public:
  void CountFailure(const std::string& label);
  // Returns the totals by metrics_label. No counter in them ever falls.
  std::map<std::string, LabelTotals> Totals() const;
  FeedDetail DetailOf(int64_t job) const;

 private:
  friend class FeedMeter;

  mutable std::mutex mutex_;  // Locked before any FeedMeter's mutex.
  std::set<const FeedMeter*> begun_;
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
    bool sends_resolved = false;
    const ScanProgress* scans = nullptr;  // May be null. It must live until End.
  };

  explicit FeedMeter(Meters& meters) : meters_(meters) {}
  ~FeedMeter();

  // The pipeline counts as running from Begin to End.
  void Begin(Subject subject, Instant now = MonotonicNow());
  void End();
  // Takes up the times that an earlier process has read from its own meter.
  void Recall(Timestamp delivered_at, Timestamp dead_letter_at);

  // Says which stage delivery waits for from now on. A wait for the source counts as a wait for the
  // encoder while any batch is being encoded.
  void Enter(Stage stage, Instant now = MonotonicNow());
  void CountEncoding(int change, Instant now = MonotonicNow());

  // Counts messages that go to the sink. `committed` is the oldest row's timestamp, and nothing for
  // a scan.
  void Accept(uint64_t messages, uint64_t bytes, std::optional<Timestamp> committed);
  // Notes that the sink is given something that does not count as a message, such as a resolved
  // timestamp.
  void AcceptOther();
  // Says that all that was accepted is flushed. `tables` has each table's part of the messages.
  void Confirm(const MessagesByTable& tables = {}, Timestamp now = Timestamp::Now());
  // Notes a row that goes to the dead letters. With `accepted_as`, the id of the row's table, it
  // takes the row's message and its `bytes` back out of the counts.
  void SetAside(DeadLetter letter, std::optional<uint32_t> accepted_as, uint64_t bytes);
  void AddSample(SampledMessage message);

  // An attempt has failed in the current stage, and another is to follow.
  void NoteRetry(Instant now = MonotonicNow());
  // Notes a checkpoint that is further than the last, and returns whether that ends any failure. A
  // feed with no rows takes checkpoints without its sink, so after the sink has failed to take a
  // resolved message, only a delivery does.
  bool NoteProgress();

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
  Subject subject_;
  bool is_running_ = false;
  FeedCounters earlier_;  // The counts from before the last Begin.
  LabelTotals totals_;

  Stage stage_ = Stage::kSource;
  Instant entered_;
  Instant charged_;
  int encoding_ = 0;
  Instant encoding_since_;
  std::optional<Failing> failing_;

  // What has gone to the sink since its last flush.
  struct {
    FeedCounters flow;
    bool has_other = false;
    std::vector<Unflushed> commits;
    MessagesByTable set_aside;
  } accepted_;
  bool has_delivered_ = false;  // Since the last retry.
  Timestamp delivered_at_;
  Timestamp dead_letter_at_;
  TableRates tables_;
  std::deque<SampledMessage> sample_;
  std::deque<DeadLetter> dead_letters_;
};

}  // namespace tidemark
