#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "store/engine.h"

namespace tidemark::store {

// A stretch of one table's keys.
struct Range {
  Span span;
  std::string label;       // The first key, readable for people. Empty at a table's start.
  Timestamp newest_write;  // No write to the range is newer than this.
  size_t bytes = 0;        // An estimate of the size of all the range's versions.
};

// A key at which a range starts.
struct Split {
  std::string key;
  std::string label;
};

// Cuts each table's keys into ranges, which are the units that polls read in parallel, or skip. For
// any number of threads.
class RangeMap {
 public:
  // Reads the stored ranges. The times of earlier writes are not stored, so every range counts as
  // written at `now`.
  Status Load(Engine& engine, Timestamp now);

  // The ranges that overlap `span`, each trimmed to `span`. The span must lie in one table.
  std::vector<Range> Cut(const Span& span) const;
  std::vector<Range> All() const;
  // The range that holds `key`, unless its table is not yet committed.
  std::optional<Range> Find(std::string_view key) const;

  static void Stage(const Split& split, Batch& batch);
  // Starts a range at `split`, which must be durable. A table's first split is at the table's
  // start.
  void Add(const Split& split);
  void SetBytes(const std::string& start, size_t bytes);
  void NoteWrites(const Pairs& pairs, Timestamp timestamp);
  void Forget(uint32_t storage_id, Batch& batch);

 private:
  struct Entry {
    std::string label;
    Timestamp newest_write;
    size_t bytes = 0;
  };
  using Entries = std::map<std::string, Entry, std::less<>>;

  Range RangeAt(Entries::const_iterator entry) const;

  mutable std::mutex mutex_;
  Entries entries_;  // By the range's first key.
};

}  // namespace tidemark::store
