#include "sink/sql/schema/object.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "base/wait.h"
#include "pg/query_batch.h"
#include "row/literal.h"
#include "sink/sql/schema/object_sql.h"

namespace tidemark::mirror {
namespace {

// Both sides have to print the same texts, whatever their versions and the role's settings.
constexpr std::array kReadingSettings{
    "search_path = pg_catalog", "quote_all_identifiers = on", "jit = off",
    "enable_seqscan = on",      "enable_hashjoin = on",       "enable_mergejoin = on",
    "plan_cache_mode = auto",   "work_mem = '32MB'"};

// A reading holds some tables while it locks the next. If it waited there, a migration that waits
// for it in turn would be ended as a deadlock.
constexpr const char* kSourcePatience = "SET LOCAL lock_timeout = '1ms'";

Object ParseObject(const pg::Rows& rows, int row) {
  nlohmann::json json = nlohmann::json::parse(rows.Text(row, 2));
  const auto take = [&](const char* name, auto& member) {
    if (!json[name].is_null()) json[name].get_to(member);
  };
  Object object{.kind = static_cast<Kind>(rows.Int(row, 0)), .is_needed = rows.Bool(row, 1)};
  take("id", object.id);
  object.place = object.id;
  take("place", object.place);
  take("key", object.key);
  take("name", object.name);
  take("schema", object.schema);
  take("root", object.root);
  take("relation", object.relation);
  take("parent", object.parent);
  take("column", object.column);
  take("definition", object.definition);
  take("create", object.create);
  take("build", object.build);
  take("alter", object.alter);
  take("drop", object.drop);
  take("rename", object.rename);
  take("move", object.move);
  take("condition", object.condition);
  take("depth", object.depth);
  take("number", object.number);
  take("type_oid", object.type_oid);
  take("hinders", object.hinders);
  take("is_default", object.is_default);
  take("is_unique", object.is_unique);
  object.id = IdOf(object.kind, object.id);
  object.place = IdOf(object.kind, object.place);
  return object;
}

// The quoted names of the schemas in which the feed would watch any new table.
Result<std::vector<std::string>> FindWholeSchemas(pg::Connection& source, const Scope& scope) {
  std::vector<std::string> whole;
  if (!scope.is_full || !scope.would_watch) return whole;
  TM_ASSIGN(const pg::Rows rows,
            source.Query("SELECT current_database(), nspname FROM pg_catalog.pg_namespace"));
  for (int row = 0; row < rows.size(); ++row) {
    if (scope.would_watch({rows.Text(row, 0), rows.Text(row, 1), RandomHex(16)}))
      whole.push_back(pg::QuoteName(rows.Text(row, 1)));
  }
  return whole;
}

// The query's locks end with it.
Result<pg::Rows> QueryObjects(pg::Connection& connection, Reading::Side side, bool is_nested,
                              const std::vector<std::string>& parameters) {
  pg::Rows rows;
  pg::QueryBatch batch(connection);
  batch.Execute(is_nested ? "SAVEPOINT reading" : "BEGIN");
  for (const char* setting : kReadingSettings) batch.Execute(fmt::format("SET LOCAL {}", setting));
  if (side == Reading::Side::kSource) batch.Execute(kSourcePatience);
  batch.Query(rows, ObjectsQuery(), parameters);
  batch.Execute(is_nested ? "ROLLBACK TO reading" : "ROLLBACK");
  if (is_nested) batch.Execute("RELEASE reading");
  Status done = batch.Run();
  if (done) return rows;
  // Definitions come from the catalog as it is now, so one that is dropped meanwhile gives an
  // error.
  if (connection.sqlstate() == "XX000" || connection.sqlstate() == "42P01")
    done.error().retry = Retry::kWithBackoff;
  return done.error();
}

// PostgreSQL prints names and definitions as they are now, and not as the query's snapshot has
// them. So DDL during one query can give a mixture of two schemas.
Result<pg::Rows> QuerySource(pg::Connection& source, Reading::Depth depth,
                             const std::vector<std::string>& parameters, Timestamp& taken) {
  std::string before;
  std::string after;
  pg::Rows first;
  pg::Rows second;
  const auto query = [&, is_nested = source.is_in_transaction()] {
    return QueryObjects(source, Reading::Side::kSource, is_nested, parameters);
  };
  const auto stamp = [&] { return ReadSchemaStamp(source); };
  const auto time = [&] { return source.ServerTime(); };
  pg::QueryBatch batch(source);
  if (depth == kWhole) batch.Add(before, stamp);
  batch.Add(first, query);
  depth == kWhole ? batch.Add(after, stamp) : batch.Add(second, query);
  batch.Add(taken, time);
  TM_TRY(batch.Run());
  if (depth == kWhole) {
    if (before == after) return first;
    TM_ASSIGN(second, query());
    TM_ASSIGN(taken, time());
  }
  const auto sum = [](const pg::Rows& rows) {
    size_t hash = 0;
    for (int row = 0; row < rows.size(); ++row)
      hash += std::hash<std::string_view>()(rows.View(row, 2));
    return hash;
  };
  if (sum(first) == sum(second)) return second;
  return Error{"it keeps changing", "", Retry::kWithBackoff};
}

}  // namespace

std::string Object::Label() const {
  std::string label;
  bool is_quoted = false;
  for (const std::string_view part : Split(key, '"')) {
    const bool is_plain =
        part.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789") == std::string_view::npos;
    label += is_quoted && !is_plain ? fmt::format("\"{}\"", part) : std::string(part);
    is_quoted = !is_quoted;
  }
  return label;
}

MirroredTable MirroredTable::Of(const TableVersion& table) {
  MirroredTable mirrored{table.table_id, table.path};
  for (const Column& column : table.columns) mirrored.columns.push_back(pg::QuoteName(column.name));
  for (const size_t position : table.key) mirrored.key.push_back(mirrored.columns[position]);
  return mirrored;
}

Scope Scope::OfOne(const std::string& table) const {
  return {{{table, tables.at(table)}}, nullptr, is_full, has_rules, follows_drops, is_shared};
}

Result<Reading> Reading::Take(pg::Connection& connection, const Scope& scope, Side side,
                              Depth depth) {
  const bool is_source = side == Side::kSource;
  std::vector<std::string> schemas;
  std::vector<std::string> names;
  std::vector<pg::Oid> ids;
  for (const auto& [name, table] : scope.tables) {
    if (is_source && depth == kLean) ids.push_back(table.id);
    schemas.push_back(table.path.schema);
    names.push_back(table.path.name);
  }
  std::vector<std::string> whole;
  if (is_source) {
    TM_ASSIGN(whole, FindWholeSchemas(connection, scope));
  }
  const auto flag = [](bool is_set) { return is_set ? "t" : "f"; };
  const std::vector<std::string> parameters{
      ArrayLiteral(schemas), ArrayLiteral(names), ArrayLiteral(whole), flag(depth == kWhole),
      flag(scope.is_full),   flag(is_source),     pg::OidArray(ids)};
  Reading reading;
  const Result<pg::Rows> rows =
      is_source ? QuerySource(connection, depth, parameters, reading.taken_)
                : QueryObjects(connection, side, connection.is_in_transaction(), parameters);
  if (!rows) return rows.error().In(is_source ? "cannot read the source's schema" : "its schema");

  for (int row = 0; row < rows->size(); ++row) {
    const Object& object = reading.objects_.emplace_back(ParseObject(*rows, row));
    reading.by_key_.emplace(object.key, row);
    if (object.kind == Kind::kTable) reading.tables_.emplace(object.id, row);
    if (!object.root.empty()) reading.by_root_.emplace(object.root, row);
  }
  return reading;
}

Result<Reading> Reading::Await(pg::Connection& source, const Scope& scope, Depth depth,
                               Duration patience) {
  using namespace std::chrono_literals;
  const Instant deadline = MonotonicNow() + patience;
  for (Duration pause = 20ms;; pause = std::min<Duration>(2 * pause, 500ms)) {
    Result<Reading> reading = Take(source, scope, Side::kSource, depth);
    if (reading || reading.error().retry != Retry::kWithBackoff || MonotonicNow() > deadline)
      return reading;
    TM_TRY(Sleep(pause, source.stop()));
  }
}

const Object* Reading::Find(const std::string& key) const {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : &objects_[found->second];
}

std::vector<const Object*> Reading::Of(const std::string& root, Kind kind) const {
  std::vector<const Object*> found;
  for (auto [entry, end] = by_root_.equal_range(root); entry != end; ++entry) {
    if (objects_[entry->second].kind == kind) found.push_back(&objects_[entry->second]);
  }
  return found;
}

bool Reading::Has(const std::string& name, const MirroredTable& table) const {
  const Object* found = Find("table " + name);
  return found != nullptr && found->id == IdOf(Kind::kTable, std::to_string(table.id));
}

const Object* Reading::FindTable(uint32_t id) const {
  const auto found = tables_.find(IdOf(Kind::kTable, std::to_string(id)));
  return found == tables_.end() ? nullptr : &objects_[found->second];
}

Result<std::string> ReadSchemaStamp(pg::Connection& connection) {
  std::vector<std::string> sums;
  for (const auto& [catalog, column] : {std::pair{"namespace", "oid"},
                                        {"extension", "oid"},
                                        {"collation", "oid"},
                                        {"type", "oid"},
                                        {"enum", "oid"},
                                        {"proc", "oid"},
                                        {"sequence", "seqrelid"},
                                        {"class", "oid"},
                                        {"attribute", "attrelid"},
                                        {"attrdef", "oid"},
                                        {"inherits", "inhrelid"},
                                        {"constraint", "oid"},
                                        {"index", "indexrelid"},
                                        {"rewrite", "oid"},
                                        {"trigger", "oid"},
                                        {"policy", "oid"},
                                        {"statistic_ext", "oid"},
                                        {"depend", "objid"},
                                        {"description", "objoid"}}) {
    sums.push_back(fmt::format(
        "(SELECT sum(xmin::text::int8) FROM pg_catalog.pg_{} WHERE {} >= 16384)", catalog, column));
  }
  TM_ASSIGN(const pg::Rows stamp,
            connection.Query(fmt::format("SELECT ROW({})", Join(sums, ", "))));
  return stamp.Text(0, 0);
}

Result<std::vector<std::string>> ListUncopied(pg::Connection& source, const Scope& scope) {
  std::vector<pg::Oid> tables;
  tables.reserve(scope.tables.size());
  for (const auto& [name, table] : scope.tables) tables.push_back(table.id);
  TM_ASSIGN(const pg::Rows rows, source.Query(R"(
      SELECT pg_describe_object(catalog, oid, 0) FROM (
        SELECT tableoid, oid FROM pg_class WHERE relkind IN ('r', 'p', 'f') AND NOT relispartition
          AND relpersistence <> 't' AND oid <> ALL ($1::oid[])
        UNION ALL SELECT tableoid, oid FROM pg_proc WHERE prokind = 'a'
        UNION ALL SELECT tableoid, oid FROM pg_type WHERE typtype = 'b'
        UNION ALL SELECT tableoid, oid FROM pg_operator UNION ALL SELECT tableoid, oid FROM pg_opfamily
        UNION ALL SELECT tableoid, oid FROM pg_cast UNION ALL SELECT tableoid, oid FROM pg_conversion
        UNION ALL SELECT tableoid, oid FROM pg_ts_config UNION ALL SELECT tableoid, oid FROM pg_ts_dict
        UNION ALL SELECT tableoid, oid FROM pg_foreign_server UNION ALL SELECT tableoid, oid FROM pg_default_acl
        UNION ALL SELECT tableoid, oid FROM pg_event_trigger WHERE evtname <> 'tidemark_guard'
        UNION ALL SELECT tableoid, oid FROM pg_publication WHERE NOT starts_with(pubname, 'tidemark_')
      ) other(catalog, oid)
      WHERE oid >= 16384 AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = catalog AND objid = oid AND deptype IN ('e', 'i'))
      UNION ALL SELECT count(*) || ' large objects' FROM pg_largeobject_metadata HAVING count(*) > 0
      UNION ALL SELECT DISTINCT 'the settings of ALTER DATABASE ... SET' FROM pg_db_role_setting
        JOIN pg_database d ON d.oid = setdatabase WHERE datname = current_database()
      UNION ALL SELECT 'the grants on the database' FROM pg_database
        WHERE datname = current_database() AND datacl IS NOT NULL
      ORDER BY 1)",
                                              {pg::OidArray(tables)}));
  std::vector<std::string> names;
  names.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row) names.push_back(rows.Text(row, 0));
  return names;
}

}  // namespace tidemark::mirror
