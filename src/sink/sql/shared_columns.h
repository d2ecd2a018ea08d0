#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "pg/connection.h"
#include "row/table.h"

namespace tidemark::mirror {

// Lets shards write to one table while a migration has reached only some of them. Each knows the
// target's columns by their numbers, so the first shard to rename one renames it for all, and the
// last to drop one drops it.
class SharedColumns {
 public:
  // By a table's SQL name, and then by the shard's name for the column.
  using Numbers = std::map<std::string, std::map<std::string, int64_t>>;

  // `feed_id` is the shard's, and is set before any other call.
  SharedColumns(pg::Connection& connection, const std::string& feed_id)
      : connection_(connection), feed_id_(feed_id) {}

  // They are committed with the rows, where the other shards read them.
  Numbers& numbers() { return numbers_; }

  // Begins a transaction in which no other shard alters a table. Returns whether any shard has done
  // that since the last call.
  Result<bool> Begin();

  // Takes the target's columns that have the names of `table`'s.
  Status Bind(const TableVersion& table);
  // `table`, with the names that its columns have in the target now.
  Result<TableVersion> AsInTarget(TableVersion table);
  // Follows Begin.
  Status Alter(const TableVersion& from, const TableVersion& to);

 private:
  Result<pg::Rows> ReadTarget(const std::string& table);
  Status BindAs(const TableVersion& table, const TableVersion& in_target);
  Status Leave(const std::string& table, const std::string& own_name, const std::string& name);

  pg::Connection& connection_;
  const std::string& feed_id_;
  Numbers numbers_;
  int64_t alterations_ = 0;
};

}  // namespace tidemark::mirror
