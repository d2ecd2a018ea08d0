#include "sink/sql/mirror_roster.h"

#include <algorithm>

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/stored_json.h"
#include "pg/bounds_condition.h"
#include "pg/query_batch.h"
#include "row/literal.h"
#include "sink/sink.h"
#include "sink/sql/key_owners.h"
#include "sink/sql/mirror_state.h"

namespace tidemark::mirror {
namespace {

using Json = nlohmann::json;

// Keeps only what Alter needs of a dropped table. Column ids are left out, since they mean nothing
// in the table's successor.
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

// Each new table takes a few of the server's locks, of which there are only some thousands.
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

Result<std::set<std::string>> FindAbsentTables(pg::Connection& connection,
                                               std::span<const TableVersion> tables) {
  std::vector<std::string> names;
  for (const TableVersion& table : tables) names.push_back(SqlNameOf(table));
  TM_ASSIGN(
      const pg::Rows rows,
      connection.Query("SELECT name FROM unnest($1::text[]) name WHERE to_regclass(name) IS NULL",
                       {ArrayLiteral(names)}));
  std::set<std::string> missing;
  for (int row = 0; row < rows.size(); ++row) missing.insert(rows.Text(row, 0));
  return missing;
}

}  // namespace

Status Roster::Start(std::string_view stored, const SourceSchema& source, SchemaFollower* follower,
                     Loader* loader) {
  follower_ = follower;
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
                 "restore it; or set it to NULL, and add existing_rows=keep to the sink's URI"};
  }
  TM_ASSIGN(const std::set<std::string> missing, FindAbsentTables(connection_, source.tables));
  if (follower_ != nullptr) {
    for (const auto& [name, table] : dropped_) follower_->NoteWritten(name);
    TM_TRY(follower_->BeginAdmitting(source.tables, known, !missing.empty(), known.empty()));
  }
  std::vector<Entrant> entrants;
  for (const TableVersion& table : source.tables) {
    const std::string name = SqlNameOf(table);
    if (!known.contains(name)) {
      entrants.push_back(
          {&table, !source.needs_no_scan.contains(table.table_id), !missing.contains(name)});
      continue;
    }
    if (missing.contains(name)) {
      return Error{fmt::format("{} is gone, with the rows that the feed had written", name),
                   "restore it; or end the feed, and create it again"};
    }
    // The table was dropped from the feed and added again. Empty it, since no change will remove
    // the rows that were deleted in between.
    if (source.skipped_until_scan.contains(table.table_id) && shared_ == nullptr &&
        existing_rows_ != ExistingRows::kKeep && options_.on_drop != OnRemoval::kIgnore) {
      TM_TRY(Empty(connection_, name));
    }
    live_.insert(name);
    if (shared_ != nullptr && !shared_->knows(name)) TM_TRY(shared_->Bind(table));
  }
  for (std::span rest(entrants); !rest.empty();) {
    const size_t count = std::min(rest.size(), kNewTablesPerCommit);
    TM_TRY(Admit(rest.first(count), loader));
    rest = rest.subspan(count);
    if (rest.empty()) break;
    TM_TRY(connection_.Execute("COMMIT"));
    TM_TRY(connection_.Execute(kBeginCreating));
    // Another feed may have had its turn.
    TM_ASSIGN(const auto still_missing, FindAbsentTables(connection_, source.tables));
    for (Entrant& entrant : rest)
      entrant.exists = !still_missing.contains(SqlNameOf(*entrant.table));
  }
  return follower_ == nullptr ? Status() : follower_->End();
}

bool Roster::NeedsTransaction(const Row& notice) const {
  return notice.operation != Operation::kDefine || notice.before_table != nullptr ||
         dropped_.contains(SqlNameOf(*notice.table)) ||
         (shared_ != nullptr && existing_rows_ == ExistingRows::kReplace);
}

Status Roster::Follow(const Row& notice) {
  const TableVersion& table = *notice.table;
  if (notice.operation == Operation::kDefine) {
    if (notice.before_table == nullptr) return Join(table);
    if (notice.before_table->path != table.path) return Rename(*notice.before_table, table);
    if (shared_ == nullptr) return Alter(connection_, follower_, *notice.before_table, table);
    is_changed_ = true;
    return shared_->Alter(*notice.before_table, table);
  }
  if (notice.operation == Operation::kTruncate) return RemoveRows(notice);
  if (!notice.cells.empty()) {
    return options_.on_drop == OnRemoval::kEmit ? RemoveRows(notice) : Status();
  }
  live_.erase(SqlNameOf(table));
  is_changed_ = true;
  TM_ASSIGN(const bool is_gone, follower_ != nullptr ? follower_->Leave(table) : false);
  if (is_gone) return {};
  LogInfo("{} stays in the target, with its rows", table.topic);
  if (shared_ != nullptr) shared_->Forget(SqlNameOf(table));
  dropped_[SqlNameOf(table)] = FromJson(ToJson(table));
  return {};
}

Status Roster::Join(const TableVersion& table) {
  if (follower_ != nullptr) TM_TRY(follower_->FreeName(table.path));
  TM_ASSIGN(const bool exists, Exists(connection_, SqlNameOf(table)));
  const Entrant entrant{&table, true, exists};
  if (follower_ == nullptr) return Admit({&entrant, 1}, nullptr);
  TM_TRY(follower_->BeginAdmitting({&table, 1}, live_,
                                   !exists || dropped_.contains(SqlNameOf(table)), exists));
  TM_TRY(Admit({&entrant, 1}, nullptr));
  return follower_->End();
}

Status Roster::Rename(const TableVersion& from, const TableVersion& to) {
  if (follower_ != nullptr) {
    TM_TRY(follower_->FreeName(to.path));
    TM_TRY(follower_->BeginRenaming(from, to));
  }
  TM_ASSIGN(const bool is_taken, Exists(connection_, SqlNameOf(to)));
  if (dropped_.erase(SqlNameOf(to)) != 0 && is_taken) {
    const TablePath spare{to.path.database, to.path.schema, SpareName({})};
    LogWarning("the dropped table {} stays in the target as {}", to.topic, spare.name);
    TM_TRY(mirror::Rename(connection_, to.path, spare));
  }
  live_.erase(SqlNameOf(from));
  live_.insert(SqlNameOf(to));
  is_changed_ = true;
  return mirror::Rename(connection_, from.path, to.path);
}

Status Roster::Admit(std::span<const Entrant> entrants, Loader* loader) {
  std::vector<NewTable> made;
  std::vector<Entrant> found;
  for (const Entrant& entrant : entrants) {
    const TableVersion& table = *entrant.table;
    const std::string name = SqlNameOf(table);
    if (table.path.name == "tidemark_mirror" || table.path.name == KeyOwners::kTable ||
        table.path.name == Ledger::kTable) {
      return Error{table.path.name + " holds a mirror's own state, so it cannot be mirrored",
                   "leave it out, with EXCLUDE TABLES or ALTER CHANGEFEED ... DROP"};
    }
    const auto predecessor = dropped_.extract(name);
    live_.insert(name);
    is_changed_ = true;
    if (shared_ != nullptr && predecessor && options_.on_drop == OnRemoval::kEmit)
      return OfOneShard(name, "drop");
    if (!entrant.exists) {
      const bool is_loaded =
          loader != nullptr && shared_ == nullptr && entrant.is_scanned && !table.key.empty();
      made.push_back({&table, !is_loaded});
    } else if (shared_ != nullptr) {
      if (entrant.is_scanned && !predecessor) TM_TRY(PrepareForScans({&entrant, 1}));
      TM_TRY(Alter(connection_, nullptr, table, table, true));
    } else if (predecessor) {
      const bool keeps_rows = options_.on_drop != OnRemoval::kEmit;
      if (!keeps_rows) TM_TRY(Empty(connection_, name));
      TM_TRY(Alter(connection_, follower_, predecessor.mapped(), table, keeps_rows));
    } else {
      found.push_back(entrant);
    }
  }
  TM_TRY(CheckFit(found));
  TM_TRY(PrepareForScans(found));
  if (!made.empty()) TM_TRY(Make(made, loader));
  if (shared_ == nullptr) return {};
  TM_TRY(CheckFit(entrants));
  for (const Entrant& entrant : entrants) TM_TRY(shared_->Bind(*entrant.table));
  return {};
}

Status Roster::Make(std::span<const NewTable> tables, Loader* loader) {
  const bool is_alone = !connection_.is_in_transaction();
  if (is_alone) TM_TRY(connection_.Execute("BEGIN"));
  TM_ASSIGN(const bool are_made, CreateAll(connection_, follower_, tables));
  std::vector<Table> loaded(tables.size());
  pg::QueryBatch batch(connection_);
  for (size_t index = 0; index < tables.size(); ++index) {
    const TableVersion& table = *tables[index].table;
    if (!are_made) TM_TRY(Create(connection_, follower_, table));
    if (!are_made && tables[index].has_key) TM_TRY(AddKey(connection_, follower_, table));
    if (tables[index].has_key) continue;
    batch.Add(loaded[index], [&] {
      TableVersion keyless = table;
      keyless.key.clear();
      return Table::Read(connection_, keyless, conditions_);
    });
  }
  TM_TRY(batch.Run());
  for (size_t index = 0; index < tables.size(); ++index) {
    const auto& [table, has_key] = tables[index];
    if (!has_key)
      loader->Add(*table, loaded[index].Copy(), loaded[index].written(),
                  KeyStatement(follower_, *table));
  }
  return is_alone ? connection_.Execute("COMMIT") : Status();
}

Status Roster::CheckFit(std::span<const Entrant> entrants) {
  Table unused;
  pg::QueryBatch batch(connection_);
  for (const Entrant& entrant : entrants)
    batch.Add(unused, [&] { return Table::Read(connection_, *entrant.table, conditions_); });
  return batch.Run();
}

// Deals with the rows that the target's tables have before their scans, since no change would ever
// remove a row that the source lacks.
Status Roster::PrepareForScans(std::span<const Entrant> entrants) {
  const bool replaces = existing_rows_ == ExistingRows::kReplace;
  std::vector<pg::Rows> has_rows(entrants.size());
  pg::QueryBatch batch(connection_);
  for (size_t index = 0; index < entrants.size(); ++index) {
    const TableVersion& table = *entrants[index].table;
    if (!entrants[index].is_scanned ||
        (existing_rows_ == ExistingRows::kKeep && !table.key.empty()))
      continue;
    const std::string name = SqlNameOf(table);
    // The shard that empties the table keeps the others waiting, until it has committed a roster
    // that lists the table.
    if (shared_ != nullptr && replaces)
      batch.Execute("SELECT pg_advisory_xact_lock(hashtext($1))", {FeedOf(feed_id_) + name});
    batch.Query(has_rows[index],
                fmt::format(R"(
      SELECT WHERE EXISTS (SELECT FROM {} WHERE tableoid IN (SELECT $1::text::regclass
                                          UNION SELECT relid FROM pg_partition_tree($1::text::regclass)))
         AND NOT EXISTS (SELECT FROM tidemark_mirror WHERE starts_with(feed_id, $2) AND feed_id <> $3
                           AND nullif(tables, '')::jsonb -> 'live' ? $1))",
                            name),
                {name, FeedOf(feed_id_), feed_id_});
  }
  TM_TRY(batch.Run());
  for (size_t index = 0; index < entrants.size(); ++index) {
    if (has_rows[index].size() == 0) continue;
    const TableVersion& table = *entrants[index].table;
    if (!replaces) return HasRowsAlready(SqlNameOf(table), !table.key.empty());
    LogInfo("emptying {} in the target", table.topic);
    TM_TRY(Empty(connection_, SqlNameOf(table)));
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
  return notice.cells.empty() ? Empty(connection_, table) : RemovePartition(notice);
}

// The target's partition of that name goes at once. Rows that are within the bounds may also be in
// a default partition, or in a table that has no partitions.
Status Roster::RemovePartition(const Row& notice) {
  const std::string table = SqlNameOf(*notice.table);
  std::string partition = pg::QuoteTable(notice.cells[0].text, notice.cells[1].text);
  const bool has_bounds = !notice.cells[2].is_null();
  const std::string within =
      pg::ConditionOfBounds(*notice.table, std::string(notice.cells[2].text));
  TM_ASSIGN(const pg::Rows found,
            connection_.Query("SELECT count(*) FILTER (WHERE relid = to_regclass($2)), count(*) "
                              "FROM pg_partition_tree($1)",
                              {table, partition}));
  const bool is_partitioned = found.Int(0, 1) > 0;
  bool has_it = found.Int(0, 0) > 0;
  if (has_it && !within.empty()) {
    // Two partitions may have traded names.
    TM_ASSIGN(const pg::Rows stray,
              connection_.Query(fmt::format("SELECT FROM (TABLE {} LIMIT 1) one WHERE NOT ({})",
                                            partition, within)));
    has_it = stray.size() == 0;
  }
  if (!has_it && !has_bounds && is_partitioned && follower_ != nullptr) {
    TM_ASSIGN(const auto copy, follower_->FindCopy(table, partition));
    if (copy && copy->empty()) return {};
    has_it = copy.has_value();
    partition = copy.value_or(partition);
  }
  if (has_it) {
    const bool drops = notice.operation == Operation::kDrop && follower_ != nullptr;
    TM_ASSIGN(const bool is_dropped, drops ? follower_->DropPartition(table, partition) : false);
    if (!is_dropped) TM_TRY(Empty(connection_, partition));
  }
  if (has_bounds) {
    return connection_.Execute(fmt::format("DELETE FROM {}{} WHERE {}",
                                           is_partitioned ? "" : "ONLY ", table,
                                           within.empty() ? "true" : within));
  }
  if (has_it) return {};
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
