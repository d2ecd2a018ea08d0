#include "sink/sql/shared_columns.h"

#include <fmt/core.h>

#include <utility>

#include "base/log.h"
#include "row/counterpart.h"
#include "sink/sql/mirror_ddl.h"
#include "sink/sql/mirror_table.h"

namespace tidemark::mirror {
namespace {

// What the ids of one feed's shards share.
std::string FeedOf(const std::string& shard_id) { return shard_id.substr(0, shard_id.find('_')); }

}  // namespace

Result<bool> SharedColumns::Begin() {
  TM_ASSIGN(const pg::Rows count, connection_.Query(fmt::format(R"(
      BEGIN; SELECT pg_advisory_xact_lock_shared(hashtext({0}));
      SELECT sum(alterations) FROM tidemark_mirror WHERE starts_with(feed_id, {0}))",
                                                                pg::QuoteText(FeedOf(feed_id_)))));
  return std::exchange(alterations_, count.Int(0, 0)) != count.Int(0, 0);
}

Result<pg::Rows> SharedColumns::ReadTarget(const std::string& table) {
  return connection_.Query(
      "SELECT attnum, attname FROM pg_attribute "
      "WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped",
      {table});
}

Status SharedColumns::Bind(const TableVersion& table) { return BindAs(table, table); }

Status SharedColumns::BindAs(const TableVersion& table, const TableVersion& in_target) {
  TM_ASSIGN(const pg::Rows present, ReadTarget(SqlNameOf(table)));
  auto& numbers = numbers_[SqlNameOf(table)];
  numbers.clear();
  for (int row = 0; row < present.size(); ++row) {
    if (const auto position = in_target.FindColumn(present.View(row, 1))) {
      numbers[table.columns[*position].name] = present.Int(row, 0);
    }
  }
  return {};
}

// A column whose number is gone, since the target's owner has dropped it, goes by its name.
Result<TableVersion> SharedColumns::AsInTarget(TableVersion table) {
  TM_ASSIGN(const pg::Rows present, ReadTarget(SqlNameOf(table)));
  std::map<int64_t, std::string> names;
  for (int row = 0; row < present.size(); ++row) names[present.Int(row, 0)] = present.Text(row, 1);
  const auto& numbers = numbers_[SqlNameOf(table)];
  for (Column& column : table.columns) {
    const auto number = numbers.find(column.name);
    if (number != numbers.end() && names.contains(number->second))
      column.name = names[number->second];
  }
  return table;
}

Status SharedColumns::Alter(const TableVersion& from, const TableVersion& to) {
  TM_TRY(connection_.Execute("SELECT pg_advisory_xact_lock(hashtext($1))", {FeedOf(feed_id_)}));
  TM_TRY(connection_.Execute(
      "UPDATE tidemark_mirror SET alterations = alterations + 1 WHERE feed_id = $1", {feed_id_}));
  TM_ASSIGN(const TableVersion present, AsInTarget(from));
  TableVersion wanted = to;
  for (size_t old = 0; old < from.columns.size(); ++old) {
    const std::string& own_name = from.columns[old].name;
    const std::string& name = present.columns[old].name;
    const auto position = FindCounterpart(from, old, to);
    if (!position) TM_TRY(Leave(SqlNameOf(to), own_name, name));
    // A shard that is further on has renamed it.
    if (position && name != own_name) wanted.columns[*position].name = name;
  }
  TM_TRY(mirror::Alter(connection_, present, wanted, true));
  return BindAs(to, wanted);
}

// While other shards write it, it only gives up its name, which this one may want for a new column.
Status SharedColumns::Leave(const std::string& table, const std::string& own_name,
                            const std::string& name) {
  const int64_t number = numbers_[table][own_name];
  TM_ASSIGN(const pg::Rows state,
            connection_.Query(R"(
      SELECT EXISTS (SELECT FROM tidemark_mirror, jsonb_each_text(tables::jsonb->'columns'->$1::text)
                     WHERE starts_with(feed_id, $3) AND feed_id <> $4 AND value = attnum::text)
      FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnum = $2 AND NOT attisdropped)",
                              {table, std::to_string(number), FeedOf(feed_id_), feed_id_}));
  if (state.size() == 0) return {};
  const std::string column = pg::QuoteName(name);
  const std::string interim = fmt::format("tidemark_dropping_{}", number);
  if (state.Bool(0, 0) && name == interim) return {};
  const std::string statement =
      state.Bool(0, 0)
          ? fmt::format(
                "ALTER TABLE {0} ALTER {1} DROP NOT NULL; ALTER TABLE {0} RENAME {1} TO {2}", table,
                column, interim)
          : fmt::format("ALTER TABLE {} DROP {}", table, column);
  TM_TRY(connection_.Execute(statement));
  LogInfo("in the target: {}", statement);
  return {};
}

}  // namespace tidemark::mirror
