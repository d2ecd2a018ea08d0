#pragma once

#include <cstddef>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "store/engine.h"

namespace tidemark::store {

struct Range {
  Span span;
  std::string label;       // Its first key, for people. Empty at a table's start.
  Timestamp newest_write;  // At least that.
  size_t bytes = 0;        // An estimate, of all its versions.
};

// A key at which a range starts.
struct Split {
  std::string key;
  std::string label;
};

// Cuts each table's keys into ranges: the units that polls read side by side, or skip. For any
// number of threads.
class RangeMap {
 public:
  // Nothing is known of the writes up to `now`.
  Status Load(Engine& engine, Timestamp now);

  // The ranges that overlap `span`, which lies in one table, cut down to it.
  std::vector<Range> Cut(const Span& span) const;
  std::vector<Range> All() const;
  // The range that holds `key`, unless its table is not yet committed.
  std::optional<Range> Find(std::string_view key) const;

  static void Stage(const Split& split, Batch& batch);
  // `split` is durable. A table's first one is at its start.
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
  Entries entries_;  // By start.
};

}  // namespace tidemark::store
