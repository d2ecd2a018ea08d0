#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "source/source.h"

namespace tidemark::pg {

// The keys whose last message lacks a large value, with no later change known to bring it. Their
// rows are read again and sent whole. Each key, as JoinKey makes it, is an entry of the checkpoint.
// For one thread.
class OwedKeys {
 public:
  explicit OwedKeys(const SourceState& saved);

  bool empty() const { return tables_.empty(); }
  bool HasTable(Oid root) const { return tables_.contains(root); }
  std::vector<Oid> Tables() const;
  // Grows when a table gets its first key, and when it gets too many.
  uint64_t generation() const { return generation_; }
  // Whether the table has had more keys than a checkpoint should hold, and owes a scan instead.
  bool HasTooMany(Oid root) const { return HasTable(root) && tables_.at(root).contains(kAllKeys); }
  std::vector<std::string> FirstKeys(Oid root, size_t count) const;

  void Add(Oid root, const std::string& key);
  // Returns whether the key was owed. With `state`, the entry is removed there, and not by the next
  // PutChanges, which may go out before the key's row does.
  bool Remove(Oid root, const std::string& key, SourceState* state = nullptr);
  void RemoveTable(Oid root);

  void PutChanges(SourceState& state);

 private:
  static constexpr const char* kAllKeys = "";  // No key is empty.

  void Insert(Oid root, const std::string& key);

  std::map<Oid, std::set<std::string>> tables_;
  size_t bytes_ = 0;  // Of the entries.
  uint64_t generation_ = 0;
  SourceState changes_;
};

}  // namespace tidemark::pg
