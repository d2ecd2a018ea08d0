#include "sink/sql/shared_columns.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/log.h"
#include "row/matching_column.h"
#include "sink/sink.h"
#include "sink/sql/mirror_ddl.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/shared_type.h"

namespace tidemark::mirror {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SharedColumns::Use, number, type, has_made_text)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SharedColumns::Uses, by_name, merged)

namespace {

using pg::QuoteName;

}  // namespace

struct SharedColumns::ColumnState {
  struct Present {
    std::string name;
    std::string type;
    bool is_generated = false;
  };

  std::string table;
  std::map<int64_t, Present> columns;
  std::vector<Uses> others;

  // Returns zero if no column has that name.
  int64_t NumberOf(const std::string& name) const {
    const auto is_it = [&](const auto& entry) { return entry.second.name == name; };
    const auto found = std::ranges::find_if(columns, is_it);
    return found == columns.end() ? 0 : found->first;
  }

  bool IsTakenElsewhere(const std::string& name, int64_t number) const {
    return std::ranges::any_of(others, [&](const Uses& other) {
      return other.by_name.contains(name) && other.by_name.at(name).number != number;
    });
  }

  std::vector<Use> OtherUsesOf(int64_t number) const {
    std::vector<Use> uses;
    for (const Uses& other : others) {
      for (const auto& [name, use] : other.by_name) {
        if (use.number == number) uses.push_back(use);
      }
    }
    return uses;
  }
};

std::string SharedColumns::Serialize() const { return nlohmann::json(tables_).dump(); }

void SharedColumns::Load(std::string_view stored) { nlohmann::json::parse(stored).get_to(tables_); }

Result<bool> SharedColumns::Begin() {
  TM_ASSIGN(const pg::Rows count, connection_.Query(fmt::format(R"(
      BEGIN; SELECT pg_advisory_xact_lock_shared(hashtext({0}));
      SELECT sum(alterations) FROM tidemark_mirror WHERE starts_with(feed_id, {0}))",
                                                                pg::QuoteText(FeedOf(feed_id_)))));
  return std::exchange(alterations_, count.Int(0, 0)) != count.Int(0, 0);
}

// Reads the table's columns and the other shards' uses. Every use, this shard's included, is
// redirected through the merges that any shard has made.
Result<SharedColumns::ColumnState> SharedColumns::ReadColumns(const std::string& table) {
  ColumnState state{table};
  TM_ASSIGN(const pg::Rows present, connection_.Query(R"(
      SELECT attnum, attname, concat((  -- With its schema, as the shards have it.
          SELECT typnamespace::regnamespace || '.' FROM pg_type WHERE oid = atttypid
            AND pg_type_is_visible(oid) AND typnamespace <> 'pg_catalog'::regnamespace),
        format_type(atttypid, atttypmod)), attgenerated <> '' FROM pg_attribute
      WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped)",
                                                      {table}));
  for (int row = 0; row < present.size(); ++row) {
    state.columns[present.Int(row, 0)] = {present.Text(row, 1), present.Text(row, 2),
                                          present.Bool(row, 3)};
  }
  TM_ASSIGN(const pg::Rows stored, connection_.Query(R"(
      SELECT uses FROM tidemark_mirror,
        LATERAL (SELECT nullif(tables, '')::json->'columns'->$1::text) AS own(uses)
      WHERE starts_with(feed_id, $2) AND feed_id <> $3 AND uses IS NOT NULL)",
                                                     {table, FeedOf(feed_id_), feed_id_}));
  Uses& own = tables_[table];
  std::map<int64_t, int64_t> merged = own.merged;
  for (int row = 0; row < stored.size(); ++row) {
    const Uses& other = state.others.emplace_back(nlohmann::json::parse(stored.View(row, 0)));
    merged.insert(other.merged.begin(), other.merged.end());
  }
  const auto follow = [&](Uses& uses) {
    for (auto& [name, use] : uses.by_name) {
      while (merged.contains(use.number)) use.number = merged[use.number];
    }
  };
  follow(own);
  std::ranges::for_each(state.others, follow);
  return state;
}

Status SharedColumns::Bind(const TableVersion& table) { return BindAs(table, table); }

Status SharedColumns::BindAs(const TableVersion& table, const TableVersion& in_target) {
  TM_ASSIGN(const pg::Rows present,
            connection_.Query("SELECT attnum, attname FROM pg_attribute "
                              "WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped",
                              {SqlNameOf(table)}));
  auto& uses = tables_[SqlNameOf(table)].by_name;
  uses.clear();
  for (int row = 0; row < present.size(); ++row) {
    if (const auto position = in_target.FindColumn(present.View(row, 1))) {
      const Column& column = table.columns[*position];
      uses[column.name] = {present.Int(row, 0), column.type.name};
    }
  }
  return {};
}

// A column whose number is gone, since the target's owner has dropped it, keeps the shard's name
// for it.
Result<TableVersion> SharedColumns::AsInTarget(TableVersion table) {
  TM_ASSIGN(ColumnState state, ReadColumns(SqlNameOf(table)));
  const auto& uses = tables_[state.table].by_name;
  for (Column& column : table.columns) {
    const auto use = uses.find(column.name);
    if (use != uses.end() && state.columns.contains(use->second.number))
      column.name = state.columns[use->second.number].name;
  }
  return table;
}

Status SharedColumns::Alter(const TableVersion& from, const TableVersion& to) {
  TM_TRY(connection_.Execute("SELECT pg_advisory_xact_lock(hashtext($1))", {FeedOf(feed_id_)}));
  TM_TRY(connection_.Execute(
      "UPDATE tidemark_mirror SET alterations = alterations + 1 WHERE feed_id = $1", {feed_id_}));
  TM_ASSIGN(TableVersion present, AsInTarget(from));
  TM_ASSIGN(ColumnState state, ReadColumns(SqlNameOf(to)));
  auto& uses = tables_[state.table].by_name;
  TableVersion wanted = to;
  std::map<std::string, Use> former;  // By the new name.
  for (size_t old = 0; old < from.columns.size(); ++old) {
    const std::string& own_name = from.columns[old].name;
    Column& column = present.columns[old];
    const auto position = FindMatchingColumn(from, old, to);
    if (!position) {
      TM_TRY(Leave(state, state.NumberOf(column.name)));
      continue;
    }
    Column& next = wanted.columns[*position];
    Use& use = former[next.name] = uses[own_name];
    column.type = next.type;  // Hide the change of type from mirror::Alter. Retype makes it below.
    if (column.name != own_name) {
      next.name = column.name;  // A shard that is further on has renamed the column.
    } else if (const int64_t twin = state.NumberOf(next.name);
               !present.FindColumn(next.name) && !state.OtherUsesOf(twin).empty()) {
      TM_TRY(Merge(state, use, twin));
      column.name = next.name;
    }
  }
  TM_TRY(mirror::Alter(connection_, nullptr, present, wanted, true));
  TM_TRY(BindAs(to, wanted));
  TM_ASSIGN(state, ReadColumns(SqlNameOf(to)));
  for (auto& [name, use] : uses) {
    if (!former.contains(name) && state.IsTakenElsewhere(name, use.number)) {
      LogWarning(
          "{0} of {1} is a new column here. Until every shard has dropped and added it, the "
          "others' values are not in {0}",
          name, state.table);
    }
    use.has_made_text = former[name].has_made_text;
    if (former[name].type != use.type) TM_TRY(Retype(state, use, former[name].type));
  }
  return {};
}

// Drops a column that this shard no longer has. While other shards still write the column, it is
// only renamed, since this shard may want the name for a new column.
Status SharedColumns::Leave(const ColumnState& state, int64_t number) {
  if (number == 0) return {};
  const std::string& name = state.columns.at(number).name;
  if (state.OtherUsesOf(number).empty())
    return Reshape(connection_,
                   fmt::format("ALTER TABLE {} DROP {}", state.table, QuoteName(name)));
  const std::string interim = fmt::format("tidemark_dropping_{}", number);
  if (name == interim) return {};
  return Reshape(
      connection_,
      fmt::format("ALTER TABLE {0} ALTER {1} DROP NOT NULL; ALTER TABLE {0} RENAME {1} TO {2}",
                  state.table, QuoteName(name), interim));
}

// Merges this shard's column into the column `into`. The target has two because another shard added
// and renamed the column before this shard added it.
Status SharedColumns::Merge(ColumnState& state, Use& use, int64_t into) {
  const int64_t number = use.number;
  const auto has_both = [&](const Uses& other) {
    return std::ranges::count_if(other.by_name, [&](const auto& entry) {
             return entry.second.number == number || entry.second.number == into;
           }) == 2;
  };
  if (!state.columns.contains(number) || std::ranges::any_of(state.others, has_both)) {
    return Error{
        fmt::format("the shards mean different columns of {} by the name {}", state.table,
                    state.columns[into].name),
        "once all shards have the same columns, empty that table and create the feed again"};
  }
  use.number = into;
  TM_TRY(Retype(state, use, ""));
  tables_[state.table].merged[number] = into;
  const auto& [name, type, is_generated] = state.columns[into];
  return Reshape(
      connection_,
      fmt::format(
          "UPDATE {0} SET {1} = {2}::text::{3} WHERE {2} IS NOT NULL; ALTER TABLE {0} DROP {2}",
          state.table, QuoteName(name), QuoteName(state.columns[number].name), type));
}

// Until all shards agree on a column's type, the column gets a type that holds every shard's
// values. A type that the target's owner has chosen stays.
Status SharedColumns::Retype(ColumnState& state, Use& use, const std::string& former_type) {
  ColumnState::Present& column = state.columns.at(use.number);
  const std::vector<Use> others = state.OtherUsesOf(use.number);
  const auto explains = [&](const Use& other) {
    return other.type == column.type || (other.has_made_text && column.type == "text");
  };
  const bool is_ours = explains({.type = former_type, .has_made_text = use.has_made_text}) ||
                       std::ranges::any_of(others, explains);
  if (!is_ours || column.is_generated) return {};
  std::string type = use.type;
  for (const Use& other : others) type = CommonType(type, other.type);
  TM_ASSIGN(const pg::Rows known, connection_.Query("SELECT to_regtype($1)", {type}));
  if (known.IsNull(0, 0)) type = "text";
  use.has_made_text = type == "text" && use.type != type;
  if (type == column.type) return {};
  const std::string name = QuoteName(column.name);
  std::string statement = fmt::format("ALTER TABLE {} ALTER {} TYPE {}", state.table, name, type);
  if (CommonType(column.type, type) != type) {
    // Only a row that a backfill has yet to replace can have a value that does not fit.
    const std::string body = fmt::format(
        "BEGIN PERFORM $1::{}; RETURN $1; EXCEPTION WHEN data_exception OR "
        "integrity_constraint_violation THEN RETURN NULL; END",
        type);
    TM_TRY(
        connection_.Execute("CREATE OR REPLACE FUNCTION pg_temp.tidemark_if_fit(text) RETURNS text "
                            "LANGUAGE plpgsql AS " +
                            pg::QuoteText(body)));
    statement += fmt::format(
        " USING pg_temp.tidemark_if_fit({}::text)::{}; DROP FUNCTION pg_temp.tidemark_if_fit", name,
        type);
  }
  column.type = type;
  return Reshape(connection_, statement);
}

}  // namespace tidemark::mirror
