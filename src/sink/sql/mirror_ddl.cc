#include "sink/sql/mirror_ddl.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>

#include "base/log.h"
#include "base/text.h"
#include "row/matching_column.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/schema/follower.h"

namespace tidemark::mirror {
namespace {

using pg::QuoteName;

Result<std::string> TypeFor(pg::Connection& connection, SchemaFollower* follower,
                            const TableVersion& table, const Column& column) {
  if (follower != nullptr) {
    TM_ASSIGN(const auto live, follower->TypeOf(table, column));
    if (live) return *live;
  }
  const Type& type = column.type;
  if (type.name == type.built_in_name) return type.name;
  TM_ASSIGN(const pg::Rows found, connection.Query("SELECT to_regtype($1)", {type.name}));
  if (!found.IsNull(0, 0)) return type.name;
  LogWarning("the target has no type {}, so its column {} of {} is {}", type.name, column.name,
             table.topic, type.built_in_name);
  return type.built_in_name;
}

Status EnsureSchema(pg::Connection& connection, const TablePath& table) {
  const std::string schema = QuoteName(table.schema);
  TM_ASSIGN(const pg::Rows found, connection.Query("SELECT to_regnamespace($1)", {schema}));
  return found.IsNull(0, 0) ? connection.Execute("CREATE SCHEMA " + schema) : Status();
}

Result<bool> CreateAsInSource(SchemaFollower& follower, const TableVersion& table) {
  Editor& editor = follower.editor();
  for (const std::string& definition : follower.Definitions(table)) {
    TM_ASSIGN(const bool is_made, editor.Try([&] { return editor.target().Execute(definition); }));
    if (!is_made) continue;
    for (const std::string& partition : follower.Partitions(table)) TM_TRY(editor.Try(partition));
    return true;
  }
  return false;
}

Result<std::string> PlainDefinition(pg::Connection& connection, SchemaFollower* follower,
                                    const TableVersion& table) {
  std::vector<std::string> parts;
  for (const Column& column : table.columns) {
    TM_ASSIGN(const std::string type, TypeFor(connection, follower, table, column));
    parts.push_back(fmt::format("{} {}", QuoteName(column.name), type));
  }
  return fmt::format("CREATE TABLE {} ({})", SqlNameOf(table), Join(parts, ", "));
}

std::vector<std::string> KeyNames(const TableVersion& table) {
  std::vector<std::string> key;
  key.reserve(table.key.size());
  for (const size_t position : table.key) key.push_back(QuoteName(table.columns[position].name));
  return key;
}

// Runs `sql` under a savepoint. After an error whose SQLSTATE starts with one of `excused`, returns
// false and leaves the transaction usable.
Result<bool> TryInSavepoint(pg::Connection& connection, const std::string& sql,
                            std::initializer_list<std::string_view> excused) {
  // A syntax error would keep a savepoint in the same text from being made.
  TM_TRY(connection.Execute("SAVEPOINT attempt"));
  const Status done = connection.Execute(sql + "; RELEASE attempt");
  if (done) return true;
  const auto is_it = [&](std::string_view code) { return connection.sqlstate().starts_with(code); };
  if (done.error().stopped() || std::ranges::none_of(excused, is_it)) return done.error();
  TM_TRY(connection.Execute("ROLLBACK TO attempt; RELEASE attempt"));
  return false;
}

// Returns the column of `other` that matches `column`, which belongs to `own`, or null.
const Column* MatchingColumn(const Column& column, const TableVersion& own,
                             const TableVersion& other) {
  const auto position = FindMatchingColumn(own, &column - own.columns.data(), other);
  return position ? &other.columns[*position] : nullptr;
}

class Alteration {
 public:
  Alteration(pg::Connection& connection, SchemaFollower* follower, const TableVersion& from,
             const TableVersion& to, bool keeps_columns)
      : connection_(connection),
        follower_(follower),
        from_(from),
        to_(to),
        table_(SqlNameOf(to)),
        keeps_columns_(keeps_columns) {}

  Status Run() {
    if (follower_ != nullptr) TM_TRY(follower_->BeginAltering(from_, to_));
    TM_TRY(ReadTarget());
    const bool changes_key = !KeepsKey();
    if (changes_key) TM_TRY(DropKey());
    if (!keeps_columns_) TM_TRY(DropColumns());
    TM_TRY(RenameColumns());
    if (follower_ != nullptr) follower_->NoteColumns(to_);
    for (const Column& column : to_.columns) {
      if (!columns_.contains(column.name)) {
        TM_TRY(Add(column));
      } else {
        TM_TRY(MatchingColumn(column, to_, from_) == nullptr ? Fill(column) : Retype(column));
      }
    }
    if (changes_key) TM_TRY(AddKey(connection_, follower_, to_));
    return follower_ == nullptr ? Status() : follower_->End();
  }

 private:
  struct Present {
    std::string type;
    bool is_generated = false;
  };

  Status ReadTarget() {
    TM_ASSIGN(const pg::Rows found, connection_.Query(R"(
        SELECT attname, format_type(atttypid, atttypmod), attgenerated <> '' FROM pg_attribute
        WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped)",
                                                      {table_}));
    for (int row = 0; row < found.size(); ++row) {
      columns_[found.Text(row, 0)] = {found.Text(row, 1), found.Bool(row, 2)};
    }
    return {};
  }

  bool KeepsKey() const {
    return std::ranges::equal(from_.key, to_.key, [&](size_t old, size_t position) {
      return MatchingColumn(from_.columns[old], from_, to_) == &to_.columns[position];
    });
  }

  // Before a change of key, the source has had the target's table emptied.
  Status DropKey() {
    TM_ASSIGN(const pg::Rows keys, connection_.Query(R"(
        SELECT coalesce('ALTER TABLE ' || $1::text || ' DROP CONSTRAINT ' || quote_ident(conname),
                        'DROP INDEX ' || indexrelid::regclass)
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        LEFT JOIN pg_constraint ON conrelid = indrelid AND conindid = indexrelid AND contype = 'p'
        WHERE indrelid = $1::text::regclass AND (indisprimary OR starts_with(relname, $2)))",
                                                     {table_, Editor::kKeyPrefix}));
    for (int row = 0; row < keys.size(); ++row) TM_TRY(Force(keys.Text(row, 0), keys.Text(row, 0)));
    for (const size_t position : from_.key) {
      const std::string& name = from_.columns[position].name;
      if (!columns_.contains(name)) continue;
      // A copy of the source's NOT NULL goes when the source's does.
      TM_ASSIGN(const bool is_copy,
                follower_ != nullptr ? follower_->HasCopied(Kind::kNotNull, table_, name) : false);
      if (!is_copy) TM_TRY(Do("ALTER " + QuoteName(name) + " DROP NOT NULL"));
    }
    return {};
  }

  Status DropColumns() {
    for (const Column& old : from_.columns) {
      if (MatchingColumn(old, from_, to_) != nullptr || columns_.erase(old.name) == 0) continue;
      const std::string drop = Statement("DROP " + QuoteName(old.name));
      TM_TRY(Force(drop, drop));
    }
    return {};
  }

  // Columns may trade names, so a column whose new name is taken first gets a temporary one.
  Status RenameColumns() {
    std::map<std::string, std::string> names;
    for (const Column& old : from_.columns) {
      const Column* column = MatchingColumn(old, from_, to_);
      if (column == nullptr || column->name == old.name || !columns_.contains(old.name)) continue;
      names[old.name] = column->name;
    }
    std::map<std::string, std::string> parked;
    for (const auto& [old, name] : names) {
      const bool is_taken = columns_.contains(name);
      const std::string next = is_taken ? "tidemark_" + RandomHex(16) : name;
      TM_TRY(Rename(old, next));
      if (is_taken) parked[next] = name;
    }
    for (const auto& [interim, name] : parked) TM_TRY(Rename(interim, name));
    return {};
  }

  Status Rename(const std::string& old, const std::string& name) {
    columns_[name] = columns_.extract(old).mapped();
    return Do(fmt::format("RENAME {} TO {}", QuoteName(old), QuoteName(name)));
  }

  bool HasFill(const Column& column) const {
    return column.traits.has_fill && from_.table_id == to_.table_id;
  }

  // A default that the column is added with stays in the older rows, with no rewrite.
  Status Add(const Column& column) {
    if (follower_ != nullptr) {
      TM_ASSIGN(const bool is_added, follower_->AddGenerated(to_, column));
      if (is_added) return {};
    }
    TM_ASSIGN(const std::string type, TypeFor(connection_, follower_, to_, column));
    const std::string name = QuoteName(column.name);
    if (!HasFill(column)) return Do(fmt::format("ADD {} {}", name, type));
    TM_TRY(Do(fmt::format("ADD {} {} DEFAULT {}", name, type, pg::QuoteText(column.traits.fill))));
    return Do(fmt::format("ALTER {} DROP DEFAULT", name));
  }

  // For a new column that the target's owner has added ahead.
  Status Fill(const Column& column) {
    const Present& present = columns_.at(column.name);
    if (!HasFill(column) || present.is_generated) return {};
    return connection_.Execute(fmt::format(
        "UPDATE {0} SET {1} = {2} WHERE {1}::text IS DISTINCT FROM {2}::{3}::text"
        " AND tableoid IN (SELECT {4}::regclass UNION SELECT relid FROM pg_partition_tree({4}))",
        table_, QuoteName(column.name), pg::QuoteText(column.traits.fill), present.type,
        pg::QuoteText(table_)));
  }

  // If some values do not fit the new type, the whole column becomes null. Those values cannot have
  // stayed unchanged at the source either, so a backfill follows.
  Status Retype(const Column& column) {
    const Column* old = MatchingColumn(column, to_, from_);
    const Present& present = columns_.at(column.name);
    if (present.is_generated ||
        (old->type_oid == column.type_oid && old->type_modifier == column.type_modifier))
      return {};
    TM_ASSIGN(const bool is_copy, follower_ != nullptr
                                      ? follower_->HasCopied(Kind::kType, table_, column.name)
                                      : false);
    TM_ASSIGN(const bool is_named, IsNamed(present.type, old->type));
    if (!is_copy && (!is_named || old->type.name == column.type.name)) return {};
    TM_ASSIGN(const std::string type, TypeFor(connection_, follower_, to_, column));
    const std::string name = QuoteName(column.name);
    const std::string clause = fmt::format("ALTER {} TYPE {}", name, type);
    const std::string cast =
        fmt::format(" USING {}::text::{}", name, type.substr(0, type.find(" COLLATE ")));
    for (bool is_cleared = true; is_cleared;) {
      for (const std::string& how : {std::string(), cast}) {
        TM_ASSIGN(const bool done, TryInSavepoint(connection_, Statement(clause + how),
                                                  {"0A000", "22", "23", "2BP01", "428"}));
        if (!done) continue;
        LogInfo("in the target: {}", Statement(clause));
        return {};
      }
      TM_ASSIGN(is_cleared, ClearWay(Statement("DROP " + name)));
    }
    // A key column cannot become null, so empty the table first; but not with `keeps_columns_`,
    // where the table has rows that no backfill would bring again.
    if (!keeps_columns_ && std::ranges::count(KeyNames(to_), name) != 0)
      TM_TRY(Empty(connection_, table_));
    return Do(clause + " USING NULL");
  }

  // Whether the target's type `present` is `type`. The store spells some types differently, and a
  // type that the source defines may be unknown in the target.
  Result<bool> IsNamed(const std::string& present, const Type& type) {
    if (present == type.name || present == type.built_in_name) return true;
    TM_ASSIGN(const pg::Rows same,
              connection_.Query("SELECT to_regtype($1) IN (to_regtype($2), to_regtype($3)) AND "
                                "substring($1 FROM '[(].*[)]') IS NOT DISTINCT FROM "
                                "substring($2 FROM '[(].*[)]')",
                                {present, type.name, type.built_in_name}));
    return same.Bool(0, 0);
  }

  std::string Statement(const std::string& clause) const {
    return fmt::format("ALTER TABLE {} {}", table_, clause);
  }

  Status Do(const std::string& clause) { return Force(Statement(clause), ""); }

  // Runs the statement, and first clears its way if need be. See SchemaFollower::ClearWay.
  Status Force(const std::string& statement, const std::string& drop) {
    for (bool is_cleared = true; is_cleared;) {
      TM_ASSIGN(const bool done,
                TryInSavepoint(connection_, statement, {"0A000", "22", "23", "2BP01", "42", "54"}));
      if (done) {
        LogInfo("in the target: {}", statement);
        return {};
      }
      TM_ASSIGN(is_cleared, ClearWay(drop));
    }
    return Reshape(connection_, statement);
  }

  Result<bool> ClearWay(const std::string& drop) {
    if (follower_ == nullptr) return false;
    return follower_->ClearWay(table_, drop);
  }

  pg::Connection& connection_;
  SchemaFollower* const follower_;
  const TableVersion& from_;
  const TableVersion& to_;
  const std::string table_;
  const bool keeps_columns_;
  std::map<std::string, Present> columns_;  // The target's, by name.
};

}  // namespace

Status Create(pg::Connection& connection, SchemaFollower* follower, const TableVersion& table) {
  TM_TRY(EnsureSchema(connection, table.path));
  TM_ASSIGN(const bool is_made, follower != nullptr ? CreateAsInSource(*follower, table) : false);
  if (!is_made) {
    TM_ASSIGN(const std::string definition, PlainDefinition(connection, follower, table));
    TM_TRY(connection.Execute(definition));
  }
  LogInfo("created {} in the target", table.topic);
  return {};
}

Result<bool> CreateAll(pg::Connection& connection, SchemaFollower* follower,
                       std::span<const NewTable> tables) {
  std::set<std::string> schemas;
  std::vector<std::string> statements;
  for (const auto& [table, has_key] : tables) {
    if (schemas.insert(table->path.schema).second) TM_TRY(EnsureSchema(connection, table->path));
    const auto definitions =
        follower != nullptr ? follower->Definitions(*table) : std::vector<std::string>();
    if (definitions.empty()) {
      TM_ASSIGN(statements.emplace_back(), PlainDefinition(connection, follower, *table));
    } else {
      statements.push_back(definitions.front());
      std::ranges::move(follower->Partitions(*table), std::back_inserter(statements));
    }
    if (has_key) statements.push_back(KeyStatement(follower, *table));
  }
  TM_ASSIGN(const bool are_made, TryInSavepoint(connection, Join(statements, ";\n"), {""}));
  for (const NewTable& made : tables) {
    if (are_made) LogInfo("created {} in the target", made.table->topic);
  }
  return are_made;
}

std::string KeyStatement(SchemaFollower* follower, const TableVersion& table) {
  if (table.key.empty()) return "";
  if (follower != nullptr && follower->is_full()) return follower->KeyStatement(SqlNameOf(table));
  return fmt::format("ALTER TABLE {} ADD PRIMARY KEY ({})", SqlNameOf(table),
                     Join(KeyNames(table), ", "));
}

Status AddKey(pg::Connection& connection, SchemaFollower* follower, const TableVersion& table) {
  if (table.key.empty()) return {};
  const std::string statement = KeyStatement(follower, table);
  return follower == nullptr ? Reshape(connection, statement)
                             : follower->editor().EnsureKey(SqlNameOf(table), statement);
}

// A table that changes both schema and name moves under a spare name, since its new name may be
// taken in the old schema, and its old name in the new one.
Status Rename(pg::Connection& connection, const TablePath& from, const TablePath& to) {
  TablePath now = from;
  const auto alter = [&](const char* how, std::string& part, const std::string& name) {
    const std::string table = SqlNameOf(now);
    part = name;
    return Reshape(connection, fmt::format("ALTER TABLE {} {} {}", table, how, QuoteName(name)));
  };
  if (from.schema != to.schema) {
    TM_TRY(EnsureSchema(connection, to));
    if (from.name != to.name) TM_TRY(alter("RENAME TO", now.name, SpareName({})));
    TM_TRY(alter("SET SCHEMA", now.schema, to.schema));
  }
  return now.name == to.name ? Status() : alter("RENAME TO", now.name, to.name);
}

Status Alter(pg::Connection& connection, SchemaFollower* follower, const TableVersion& from,
             const TableVersion& to, bool keeps_columns) {
  return Alteration(connection, follower, from, to, keeps_columns).Run();
}

Status Reshape(pg::Connection& connection, const std::string& statement) {
  Status done = connection.Execute(statement);
  if (done) {
    LogInfo("in the target: {}", statement);
  } else if (done.error().is_permanent()) {
    done = done.error().In("cannot run " + statement);
    done.error().remedy = "make that change there, or clear its way, and resume the feed";
  }
  return done;
}

// Falls back on DELETE, since a foreign key, a missing privilege or a long reader can block
// TRUNCATE without blocking DELETE.
Status Empty(pg::Connection& connection, const std::string& table) {
  if (!connection.is_in_transaction()) {
    TM_TRY(connection.Execute("BEGIN"));
    TM_TRY(Empty(connection, table));
    return connection.Execute("COMMIT");
  }
  TM_ASSIGN(
      const pg::Rows kind,
      connection.Query("SELECT relkind = 'p' FROM pg_class WHERE oid = $1::regclass", {table}));
  const std::string rows = (kind.Bool(0, 0) ? "" : "ONLY ") + table;
  TM_ASSIGN(const bool done,
            TryInSavepoint(connection, "TRUNCATE " + rows, {"0A000", "42501", "55"}));
  return done ? Status() : connection.Execute("DELETE FROM " + rows);
}

}  // namespace tidemark::mirror
