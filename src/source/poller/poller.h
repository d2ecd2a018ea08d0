#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <stop_token>
#include <vector>

#include "source/poller/leases.h"
#include "source/source.h"
#include "store/store.h"

namespace tidemark::poller {

// A feed's spans are the store's keys in hexadecimal, since a checkpoint is text.
inline Span AllKeys() { return {"", "g"}; }

Span ToFeedSpan(const Span& keys);

struct PollLimits {
  size_t piece_bytes = 512 * kKiB;
  size_t threads = 2;
};

// Reads a feed's tables, from a checkpoint that is held. Each call ends by resolving all keys.
class Poller {
 public:
  // It leaves out the `late` tables until ScanLater.
  Poller(store::Store& store, LeaseManager& leases, const Checkpoint& from, bool diff,
         PollLimits limits, EventWriter& out, const std::set<uint32_t>& late = {});

  Timestamp frontier() const { return frontier_; }

  // Yields the rows as they were at `at`, in the spans that the checkpoint has not done.
  Status Scan(Timestamp at, ScanProgress& progress, const std::stop_token& stop);
  // Yields the changes before `at`, which has passed, and then the rows of these tables as they
  // were there, in place of their changes at `at`.
  Status ScanLater(Timestamp at, const std::vector<uint32_t>& table_ids, ScanProgress& progress,
                   const std::stop_token& stop);
  // Yields the changes up to `high_water`. A truncate or a drop is an error, once all before it is
  // resolved.
  Status Poll(Timestamp high_water, const std::stop_token& stop);

 private:
  struct Task {
    const Lease* lease;
    Span span;
    Timestamp after;  // Up to which it is done.
  };
  using Tables = std::map<uint32_t, const Lease*>;  // By storage.
  using Work = std::function<Status(const Task& task, const std::stop_token& stop)>;

  Result<Timestamp> LeaseNext(Timestamp high_water);
  std::vector<Task> TasksUpTo(const Tables& tables, Timestamp through, bool skips_unchanged) const;
  Status RunSideBySide(const std::vector<Task>& tasks, const Work& work,
                       const std::stop_token& stop) const;
  Status ScanTables(const Tables& tables, Timestamp at, ScanProgress& progress,
                    const std::stop_token& stop);
  Status ScanSpan(const Task& task, Timestamp at, ScanProgress& progress,
                  const std::stop_token& stop);
  Status ExportSpan(const Task& task, Timestamp through, const std::stop_token& stop);
  Status ReadRecent(const store::RecentWrites::Slice& slice, const std::stop_token& stop);
  Progress ResolveAll(Timestamp timestamp);

  store::Store& store_;
  LeaseManager& leases_;
  const bool diff_;
  const PollLimits limits_;
  EventWriter& out_;
  Timestamp frontier_;
  std::vector<ResolvedSpan> ahead_;  // In the store's keys, and in order.
  Tables current_;
  std::optional<uint64_t>
      catalog_changes_;  // As of `current_`, if no later version was known then.
};

}  // namespace tidemark::poller
