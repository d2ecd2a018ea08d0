#include "sink/sql/mirror_roster.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/stored_json.h"
#include "sink/sql/mirror_ddl.h"

namespace tidemark::mirror {
namespace {

using Json = nlohmann::json;

// Only what Alter needs of a table. Column ids mean nothing in its successor.
Json ToJson(const TableVersion& table) {
  Json columns = Json::array();
  for (const Column& column : table.columns) {
    columns.push_back({column.name, column.type.name, column.type.built_in_name});
  }
  return {{"columns", std::move(columns)}, {"key", table.key}};
}

TableVersion FromJson(const Json& json) {
  TableVersion table{.key = json.at("key")};
  for (const Json& column : json.at("columns")) {
    table.columns.push_back(
        {.name = column.at(0), .type = {.name = column.at(1), .built_in_name = column.at(2)}});
  }
  return table;
}

// Each takes a few of the server's locks, of which it has some thousands.
constexpr size_t kNewTablesPerCommit = 200;

Error OfOneShard(const std::string& table, std::string_view removal) {
  return {fmt::format("{} holds the rows of all shards, so it cannot follow a {} on one", table,
                      removal),
          fmt::format(
              "delete that shard's rows there if they are to go, and resume with on_{}='ignore'",
              removal)};
}

Result<bool> Exists(pg::Connection& connection, const std::string& table) {
  TM_ASSIGN(const pg::Rows found, connection.Query("SELECT to_regclass($1)", {table}));
  return !found.IsNull(0, 0);
}

}  // namespace

Status Roster::Start(std::string_view stored, const std::vector<TableVersion>& tables) {
  std::set<std::string> known;
  try {
    if (!stored.empty()) {
      const auto json = ParseStoredJson(stored);
      json.at("live").get_to(known);
      for (const auto& [name, table] : json.at("dropped").items()) dropped_[name] = FromJson(table);
      if (shared_ != nullptr && json.contains("columns")) shared_->Load(json.at("columns").dump());
    }
  } catch (const Json::exception&) {
    return Error{"the column tables of tidemark_mirror is damaged",
                 "restore it, or set it to NULL"};
  }
  size_t admitted = 0;
  for (const TableVersion& table : tables) {
    const std::string name = SqlNameOf(table);
    if (!known.contains(name)) {
      TM_TRY(Admit(table));
      if (++admitted % kNewTablesPerCommit == 0)
        TM_TRY(connection_.Execute(std::string("COMMIT; ") + kBeginCreating));
      continue;
    }
    TM_ASSIGN(const bool exists, Exists(connection_, name));
    if (!exists) {
      return Error{fmt::format("{} is gone, with the rows that the feed had written", name),
                   "restore it; or end the feed, and create it again"};
    }
    live_.insert(name);
    if (shared_ != nullptr && !shared_->knows(name)) TM_TRY(shared_->Bind(table));
  }
  return {};
}

bool Roster::IsFirst(const Row& notice) const {
  return notice.operation == Operation::kDefine && notice.before_table == nullptr &&
         !dropped_.contains(SqlNameOf(*notice.table));
}

Status Roster::Follow(const Row& notice) {
  const TableVersion& table = *notice.table;
  if (notice.operation == Operation::kDefine) {
    if (notice.before_table == nullptr) return Admit(table);
    if (shared_ == nullptr) return Alter(connection_, *notice.before_table, table);
    is_changed_ = true;
    return shared_->Alter(*notice.before_table, table);
  }
  if (notice.operation == Operation::kTruncate) return RemoveRows(notice);
  if (!notice.cells.empty()) {
    return options_.on_drop == OnRemoval::kEmit ? RemoveRows(notice) : Status();
  }
  LogInfo("{} stays in the target, with its rows", table.topic);
  live_.erase(SqlNameOf(table));
  if (shared_ != nullptr) shared_->Forget(SqlNameOf(table));
  dropped_[SqlNameOf(table)] = FromJson(ToJson(table));
  is_changed_ = true;
  return {};
}

Status Roster::Admit(const TableVersion& table) {
  const std::string name = SqlNameOf(table);
  if (table.path.name == "tidemark_mirror") {
    return Error{"tidemark_mirror holds a mirror's own checkpoints, so it cannot be mirrored",
                 "leave it out, with EXCLUDE TABLES or ALTER CHANGEFEED ... DROP"};
  }
  TM_ASSIGN(const bool exists, Exists(connection_, name));
  const auto predecessor = dropped_.extract(name);
  live_.insert(name);
  is_changed_ = true;
  if (shared_ != nullptr) {
    if (predecessor && options_.on_drop == OnRemoval::kEmit) return OfOneShard(name, "drop");
    TM_TRY(exists ? Alter(connection_, table, table, true) : Create(connection_, table));
    TM_TRY(Table::Read(connection_, table, conditions_));
    return shared_->Bind(table);
  }
  if (!exists) return Create(connection_, table);
  if (predecessor) {
    const bool keeps_rows = options_.on_drop != OnRemoval::kEmit;
    if (!keeps_rows) TM_TRY(Empty(connection_, name));
    return Alter(connection_, predecessor.mapped(), table, keeps_rows);
  }
  TM_TRY(Table::Read(connection_, table, conditions_));
  if (options_.initial_scan == InitialScan::kNo) return {};
  TM_ASSIGN(const pg::Rows some, connection_.Query(fmt::format("SELECT FROM {} LIMIT 1", name)));
  if (some.size() > 0) {
    LogWarning("{} is not empty in the target, and its rows that the source lacks will stay",
               table.topic);
  }
  return {};
}

Status Roster::RemoveRows(const Row& notice) {
  const std::string table = SqlNameOf(*notice.table);
  if (shared_ != nullptr && notice.operation == Operation::kTruncate &&
      options_.on_truncate == OnRemoval::kIgnore) {
    LogWarning("{} starts over on this shard, so rows that it no longer has stay in the target",
               notice.table->topic);
    return {};
  }
  if (shared_ != nullptr) return OfOneShard(table, NoticeWord(notice));
  if (notice.cells.empty()) return Empty(connection_, table);
  const std::string partition =
      pg::QuoteName(notice.cells[0].text) + "." + pg::QuoteName(notice.cells[1].text);
  TM_ASSIGN(const pg::Rows found,
            connection_.Query("SELECT FROM pg_partition_tree($1) WHERE relid = to_regclass($2)",
                              {table, partition}));
  if (found.size() > 0) return Empty(connection_, partition);
  return Error{
      fmt::format("{} has no partition {}, so it cannot follow that one's {} at the source", table,
                  partition, NoticeWord(notice)),
      fmt::format("delete those rows there if they are to go, and resume with on_{}='ignore'",
                  NoticeWord(notice))};
}

std::optional<std::string> Roster::TakeStored() {
  if (!std::exchange(is_changed_, false)) return std::nullopt;
  Json dropped = Json::object();
  for (const auto& [name, table] : dropped_) dropped[name] = ToJson(table);
  Json stored{{"live", live_}, {"dropped", std::move(dropped)}};
  if (shared_ != nullptr) stored["columns"] = Json::parse(shared_->Serialize());
  return stored.dump();
}

}  // namespace tidemark::mirror
