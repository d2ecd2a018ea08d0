#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "pg/connection.h"
#include "row/table.h"

namespace tidemark::mirror {

// Lets shards write to one table while a migration has reached only some of them. Each shard knows
// the target's columns by their numbers, so the first shard to rename a column renames it for all,
// and the last to drop a column drops it. Each shard's sink has its own object, for one thread. The
// constructor's arguments must outlive the object.
class SharedColumns {
 public:
  // How one shard uses one of the target's columns.
  struct Use {
    int64_t number = 0;
    std::string type;  // The column's type at the shard.
    // This shard has changed the column to text, because another shard's type was too different.
    bool has_made_text = false;
  };
  // One shard's uses of one table's columns.
  struct Uses {
    std::map<std::string, Use> by_name;  // By the shard's name for the column.
    // Maps each column that the shard has merged away to the column that took its values.
    std::map<int64_t, int64_t> merged;
  };
  // By a table's SQL name.
  using Tables = std::map<std::string, Uses>;

  // `feed_id` is the shard's, and is set before any other call.
  SharedColumns(pg::Connection& connection, const std::string& feed_id)
      : connection_(connection), feed_id_(feed_id) {}

  // Returns this shard's uses as JSON. The text is committed with the rows, and the other shards
  // read it from the target.
  std::string Serialize() const;
  // Reads what Serialize gave. Throws if `stored` is damaged.
  void Load(std::string_view stored);

  // Begins a transaction during which no other shard alters a table. Returns whether any shard has
  // altered one since the last call.
  Result<bool> Begin();

  bool knows(const std::string& table) const { return tables_.contains(table); }
  void Forget(const std::string& table) { tables_.erase(table); }
  // Binds each column of `table` to the target's column of the same name.
  Status Bind(const TableVersion& table);
  // Returns `table` with the names that its columns now have in the target.
  Result<TableVersion> AsInTarget(TableVersion table);
  // Applies this shard's change of a table to the target. Call it after Begin.
  Status Alter(const TableVersion& from, const TableVersion& to);

 private:
  // The columns of one of the target's tables, and how the other shards use them.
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
