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

// Among a commit's tables if it defines one, and among those of every watch.
inline constexpr uint32_t kAnyDefinition = 0;

struct Commit {
  Timestamp timestamp;
  std::vector<uint32_t> table_ids;  // Of the tables that it writes or changes.
  Pairs pairs;
};

// The newest commits with their values, so that a live poll costs what has changed. Reading them
// from RocksDB would cost the size of the memtable, or of the table after a compaction. For any
// number of threads.
class RecentWrites {
 public:
  struct Slice {
    std::vector<std::shared_ptr<const Commit>> commits;
    Timestamp through;  // They are all the commits up to here.
  };

  // Is woken by each commit to one of its tables, and by each definition.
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

  // Commits come in order, before the high-water mark passes them. Wake follows once it has.
  void Add(std::shared_ptr<const Commit> commit);
  void Wake(const Commit& commit);

  // The start of `window`, up to about `bytes_max`. Nothing if the list no longer reaches there.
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
