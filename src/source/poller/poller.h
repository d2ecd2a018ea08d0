#pragma once

#include <cstddef>
#include <functional>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/wait.h"
#include "source/poller/watchlist.h"
#include "source/source.h"
#include "store/store.h"

namespace tidemark::poller {

// A feed's spans are the store's keys in hexadecimal, since a checkpoint is text.
inline Span AllKeys() { return {"", "g"}; }

// All that a feed watches. The part after the keys is not resolved while a scan is owed.
inline Span KeysAndScans() { return {"", "h"}; }
Span ToFeedSpan(const Span& keys);

struct PollLimits {
  size_t piece_bytes = 512 * kKiB;
  size_t threads = 2;
  // Allows a commit of some keys of a transaction before the others, for a feed that needs partial
  // commits. `threads` must then be 1.
  bool splits_transactions = false;
  // How long the first scan may keep the changes waiting. The rest is left to TableScans.
  Duration first_scan_time = kForever;
};

// Reads a feed's tables from the store, starting at a checkpoint whose history the caller holds.
// Each successful Scan or Poll ends by resolving all keys. One thread calls it, and the helper
// threads of a call are joined before the call returns. After an error, discard the poller.
class Poller {
 public:
  Poller(store::Store& store, Watchlist& list, const Checkpoint& from, PollLimits limits,
         ScanProgress& progress, EventWriter& out);

  // The time through which all keys are read.
  Timestamp position() const { return position_; }

  // Yields the rows as they were at `at`, in the spans that the checkpoint has not done.
  Status Scan(Timestamp at, const std::stop_token& stop);
  // Yields the changes up to `high_water`, with the notices that fall among them.
  // A scan that is due among them sends its first piece at its own time, and leaves the rest to
  // TableScans.
  Status Poll(Timestamp high_water, const std::stop_token& stop);

 private:
  struct Task {
    const Lease* lease;
    Span span;
    Timestamp after;  // The span is already done up to this timestamp.
  };

  using Work = std::function<Status(const Task& task, const std::stop_token& stop)>;

  Status Step(Timestamp step, const std::stop_token& stop);
  Status YieldChanges(Timestamp through, const std::stop_token& stop);
  // Whether the table is scanned at the current step, so that its changes there come from the
  // transaction that caused the backfill.
  bool IsBackfilled(const Lease& lease) const;
  std::vector<Task> TasksUpTo(const Tables& tables, Timestamp through, bool skips_unchanged) const;
  Status RunSideBySide(const std::vector<Task>& tasks, const Work& work,
                       const std::stop_token& stop) const;
  Status BeginScans(Timestamp step, const std::stop_token& stop);
  // Returns the first key that it has not read, if `deadline` has cut it short.
  Result<std::optional<std::string>> ScanSpan(const Task& task, Timestamp at, Instant deadline,
                                              const std::stop_token& stop);
  Status ExportSpan(const Task& task, Timestamp through, const std::stop_token& stop);
  Status ReadRecent(const store::RecentWrites::Slice& slice, const std::stop_token& stop);
  Progress ResolveAll(Timestamp timestamp);

  store::Store& store_;
  Watchlist& list_;
  const PollLimits limits_;
  ScanProgress& progress_;
  EventWriter& out_;
  Timestamp position_;
  std::vector<ResolvedSpan> ahead_;  // In the store's keys, and in order.
  // Set while the changes at a step go out, to the tables whose scans follow. Nothing is resolved
  // meanwhile.
  std::optional<Tables> stepping_;
};

}  // namespace tidemark::poller
