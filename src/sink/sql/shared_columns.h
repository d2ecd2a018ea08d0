#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "pg/connection.h"
#include "row/table.h"

namespace tidemark::mirror {

// Lets shards write to one table while a migration has reached only some of them. Each knows the
// target's columns by their numbers, so the first shard to rename one renames it for all, and the
// last to drop one drops it.
class SharedColumns {
 public:
  // What one shard makes of one of the target's columns.
  struct Use {
    int64_t number = 0;
    std::string type;            // At the shard.
    bool has_made_text = false;  // Since another shard's type was too different.
  };
  // One shard's, for one table.
  struct Uses {
    std::map<std::string, Use> by_name;  // The shard's name for the column.
    std::map<int64_t, int64_t> merged;   // For a column that it has dropped, where the values went.
  };
  // By a table's SQL name.
  using Tables = std::map<std::string, Uses>;

  // `feed_id` is the shard's, and is set before any other call.
  SharedColumns(pg::Connection& connection, const std::string& feed_id)
      : connection_(connection), feed_id_(feed_id) {}

  // As JSON. It is committed with the rows, where the other shards read it.
  std::string Serialize() const;
  // Throws if that is damaged.
  void Load(std::string_view stored);

  // Begins a transaction in which no other shard alters a table. Returns whether any shard has done
  // that since the last call.
  Result<bool> Begin();

  bool knows(const std::string& table) const { return tables_.contains(table); }
  void Forget(const std::string& table) { tables_.erase(table); }
  // Takes the target's columns that have the names of `table`'s.
  Status Bind(const TableVersion& table);
  // `table`, with the names that its columns have in the target now.
  Result<TableVersion> AsInTarget(TableVersion table);
  // Follows Begin.
  Status Alter(const TableVersion& from, const TableVersion& to);

 private:
  // One of the target's tables, and what the other shards make of it.
  struct ColumnState;

  Result<ColumnState> ReadColumns(const std::string& table);
  Status BindAs(const TableVersion& table, const TableVersion& in_target);
  Status Leave(const ColumnState& state, int64_t number);
  Status Merge(ColumnState& state, Use& use, int64_t into);
  Status Retype(ColumnState& state, Use& use, const std::string& former_type);

  pg::Connection& connection_;
  const std::string& feed_id_;
  Tables tables_;
  int64_t alterations_ = 0;
};

}  // namespace tidemark::mirror
