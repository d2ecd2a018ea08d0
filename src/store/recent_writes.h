#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/units.h"
#include "store/format.h"

namespace tidemark::store {

// A made-up table id. A commit that defines any table lists this id, and every Watch listens for
// it.
inline constexpr uint32_t kAnyDefinition = 0;

// One committed transaction, as RecentWrites keeps it.
struct Commit {
  Timestamp timestamp;
  std::vector<uint32_t> table_ids;  // The tables that the commit writes or alters.
  Pairs pairs;
};

// Keeps the newest commits in memory with their values, so that a live poll's cost depends only on
// what has changed. Reading them from RocksDB would cost the size of the memtable, or of the table
// after a compaction. For any number of threads.
class RecentWrites {
 public:
  struct Slice {
    std::vector<std::shared_ptr<const Commit>> commits;
    Timestamp through;  // `commits` is complete up to this timestamp.
  };

  // Lets one thread wait for a commit that writes one of `table_ids`, or defines any table. The
  // list must outlive the watch.
  class Watch {
   public:
    Watch(RecentWrites& list, std::vector<uint32_t> table_ids);
    Watch(const Watch&) = delete;
    ~Watch();

    // Returns at once if there was a commit since the last call.
    void Wait(Instant deadline, const std::stop_token& stop);

   private:
    friend class RecentWrites;
    RecentWrites& list_;
    const std::vector<uint32_t> table_ids_;
    std::condition_variable_any changed_;
    bool woken_ = false;
  };

  // The list knows nothing at or below `floor`.
  RecentWrites(size_t bytes_max, Timestamp floor) : bytes_max_(bytes_max), floor_(floor) {}

  // Call Add for each commit in order, before the high-water mark passes the commit. Call Wake once
  // the mark has passed it.
  void Add(std::shared_ptr<const Commit> commit);
  void Wake(const Commit& commit);

  // The first commits in `window`, up to about `bytes_max`. Returns nothing if the list no longer
  // reaches back to the window's start.
  std::optional<Slice> Read(Window window, size_t bytes_max) const;

 private:
  const size_t bytes_max_;
  mutable std::mutex mutex_;
  std::deque<std::shared_ptr<const Commit>> commits_;
  size_t bytes_ = 0;
  Timestamp floor_;
  std::multimap<uint32_t, Watch*> watches_;  // By table.
};

}  // namespace tidemark::store
