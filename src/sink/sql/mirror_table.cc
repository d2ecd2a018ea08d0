#include "sink/sql/mirror_table.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "pg/money.h"
#include "pg/query_batch.h"
#include "pg/types.h"

namespace tidemark::mirror {
namespace {

constexpr const char* kColumnsQuery = R"(
    SELECT attname, attgenerated <> '', attidentity = 'a', atttypid, atttypmod, (
      WITH RECURSIVE chain AS (SELECT oid, typbasetype FROM pg_type WHERE oid = atttypid
        UNION SELECT t.oid, t.typbasetype FROM pg_type t, chain WHERE t.oid = chain.typbasetype)
      SELECT '::' || format_type(oid, -1) FROM chain WHERE typbasetype = 0 AND oid >= 16384),
      format_type(atttypid, -1), format_type(atttypid, atttypmod)
    FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped)";

// "($1, $2), ($3, $4)"
std::string Tuples(size_t rows, size_t width, size_t first = 1) {
  std::string text;
  for (size_t index = 0; index < rows * width; ++index) {
    if (index > 0) text += index % width == 0 ? "), (" : ", ";
    text += fmt::format("${}", first + index);
  }
  return "(" + text + ")";
}

// Wraps `update` so that it fails with kRowIsMissing unless it changes exactly `rows` rows.
std::string Counted(const std::string& update, size_t rows) {
  return fmt::format(
      "WITH changed AS ({} RETURNING 1) SELECT LIMIT (SELECT -abs(count(*) - {}) FROM changed)",
      update, rows);
}

// Whether `to` would take a value of `from` and keep less of it. Other types refuse what they
// cannot hold.
bool MayRound(const Type& from, const Type& to) {
  using enum TypeKind;
  if (from.built_in_name == to.built_in_name) return false;
  const auto digits = [](const Type& type) { return type.modifier < 0 ? 6 : type.modifier; };
  switch (to.kind) {
    case kArray:
      return from.kind == kArray && MayRound(from.members.front(), to.members.front());
    case kNumeric: {
      const auto limits = to.decimal_limits();
      const auto own = from.kind == kInteger ? DecimalLimits{} : from.decimal_limits();
      return limits && (!own || own->scale > limits->scale);
    }
    case kFloat:
      return to.built_in_name == "real" ||
             (from.kind != kFloat && (from.kind != kInteger || from.built_in_name == "bigint"));
    case kTime:
    case kTimeTz:
    case kTimestamp:
    case kTimestampTz: {
      const bool has_zone_added = from.kind == kTimestamp && to.kind == kTimestampTz;
      return from.kind != kDate &&
             ((from.kind != to.kind && !has_zone_added) || digits(from) > digits(to));
    }
    case kInterval:
      return to.modifier >= 0;
    case kDate:
    case kMoney:
      return from.kind != to.kind;
    default:
      return false;
  }
}

}  // namespace

std::string SqlNameOf(const TablePath& path) { return pg::QuoteTable(path.schema, path.name); }

Result<Table> Table::Read(pg::Connection& connection, const TableVersion& version,
                          Conditions conditions) {
  Table table;
  table.key_ = version.key;
  table.name_ = SqlNameOf(version);
  pg::Rows found;
  pg::Rows columns;
  pg::QueryBatch facts(connection);
  facts.Query(found, R"(
      WITH tree AS (SELECT $1::regclass UNION SELECT relid FROM pg_partition_tree($1))
      SELECT relkind = 'p',
        EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND tgenabled = 'O'),
        EXISTS (SELECT FROM pg_trigger WHERE tgrelid IN (TABLE tree) AND tgenabled IN ('A', 'R')),
        (SELECT count(*) > 1 FROM pg_index WHERE indrelid = $1 AND (indisunique OR indisexclusion)),
        relkind IN ('S', 'i', 'I', 'c', 'm')
      FROM pg_class WHERE oid = $1::regclass)",
              {table.name_});
  facts.Query(columns, kColumnsQuery, {table.name_});
  TM_TRY(facts.Run());
  if (found.Bool(0, 4))
    return Error{table.name_ + " is not a table", "rename or drop it, and start the feed again"};
  TM_TRY(table.TakeColumns(connection, columns, version, conditions));
  table.only_ = found.Bool(0, 0) ? "" : "ONLY ";
  table.is_observed_ = found.Bool(0, 2);
  const auto written_in_key = std::ranges::count_if(
      table.written_, [&](size_t position) { return table.IsInKey(position); });
  table.may_overwrite_ = !table.is_observed_ && !found.Bool(0, 3) &&
                         written_in_key == std::ssize(version.key) &&
                         table.written_.size() > version.key.size();
  if (!conditions.triggers_are_off && found.Bool(0, 1)) {
    return Error{
        fmt::format("{} has triggers or foreign keys, which would act a second time on "
                    "changes that the source has made",
                    table.name_),
        "remove them, or GRANT SET ON PARAMETER session_replication_role to the sink's role"};
  }
  if (!conditions.keys_are_in_order && found.Bool(0, 3)) {
    return Error{fmt::format("{} has a second unique index, and the store's changes to different "
                             "keys come in no order",
                             table.name_),
                 "make it an ordinary index"};
  }
  pg::QueryBatch plans(connection);
  plans.Execute(
      fmt::format("EXPLAIN INSERT INTO {0} AS target ({1}) OVERRIDING SYSTEM VALUE "
                  "SELECT {1} FROM {0} {2}",
                  table.name_, table.Names(table.written_), table.Conflict()));
  plans.Execute("EXPLAIN DELETE FROM " + table.name_);
  const Status planned = plans.Run();
  if (connection.sqlstate() == "42P10") {
    return Error{fmt::format("{} has no unique index on the source's key", table.name_),
                 fmt::format("run ALTER TABLE {} ADD PRIMARY KEY ({}); there", table.name_,
                             table.Names(version.key))};
  }
  TM_TRY(planned);
  return table;
}

Status Table::TakeColumns(pg::Connection& connection, const pg::Rows& found,
                          const TableVersion& version, Conditions conditions) {
  enum : uint8_t {
    kName,
    kIsGenerated,
    kIsAlwaysIdentity,
    kType,
    kModifier,
    kCast,
    kTypeName,
    kWholeTypeName
  };
  pg::TypeCatalog types(connection);
  for (const Column& column : version.columns) {
    int row = 0;
    while (row < found.size() && found.View(row, kName) != column.name) ++row;
    const std::string name = pg::QuoteName(column.name);
    const auto mend = [&](const std::string& cause, const std::string& alteration) {
      return Error{cause, fmt::format("run ALTER TABLE {} {}; there, and start the feed again",
                                      name_, alteration)};
    };
    if (row == found.size()) {
      return mend(fmt::format("{} has no column {}", name_, name),
                  fmt::format("ADD {} {}", name, column.type.name));
    }
    const std::string what = fmt::format("the column {} of {}", name, name_);
    if (found.Bool(row, kIsAlwaysIdentity) && !IsInKey(columns_.size())) {
      return mend(what + " takes no updates",
                  fmt::format("ALTER {} SET GENERATED BY DEFAULT", name));
    }
    const bool is_same = found.Id(row, kType) < pg::kFirstUserOid && !conditions.rounds_money &&
                         found.View(row, kWholeTypeName) == column.type.name;
    TM_ASSIGN(
        const Type type,
        is_same ? column.type
                : types.Get(found.Id(row, kType), static_cast<int32_t>(found.Int(row, kModifier))));
    if (MayRound(column.type, type)) {
      return mend(fmt::format("{} is {}, which would round the source's values", what, type.name),
                  fmt::format("ALTER {} TYPE {}", name, column.type.name));
    }
    if (conditions.rounds_money && pg::HoldsMoney(type)) {
      return Error{
          what + " would round the source's amounts, since its currency has fewer decimals",
          "give that database the source's lc_monetary, with ALTER DATABASE ... SET"};
    }
    if (!found.Bool(row, kIsGenerated)) written_.push_back(columns_.size());
    whole_types_.push_back(type.name);
    columns_.push_back(name);
    casts_.push_back(found.Text(row, kCast));
    types_.push_back(found.Text(row, kTypeName));
  }
  return {};
}

std::string Table::Where(size_t rows) const {
  std::vector<std::string> tuples;
  for (size_t row = 0, number = 0; row <= rows; ++row) {
    std::vector<std::string> parts;
    for (const size_t position : key_) {
      parts.push_back((row == 0 ? columns_[position] : fmt::format("${}", ++number)) +
                      casts_[position]);
    }
    tuples.push_back("(" + Join(parts, ", ") + ")");
  }
  return fmt::format("WHERE {} IN ({})", tuples.front(),
                     Join({tuples.begin() + 1, tuples.end()}, ", "));
}

std::string Table::Names(std::span<const size_t> positions) const {
  std::vector<std::string> names;
  for (const size_t position : positions) names.push_back(columns_[position]);
  return Join(names, ", ");
}

bool Table::IsInKey(size_t position) const { return std::ranges::count(key_, position) != 0; }

std::string Table::Conflict() const {
  if (key_.empty()) return "";
  std::vector<std::string> settings;
  for (const size_t position : written_) {
    if (!IsInKey(position))
      settings.push_back(fmt::format("{0} = excluded.{0}", columns_[position]));
  }
  return fmt::format("ON CONFLICT ({}) DO {}", Names(key_),
                     settings.empty() ? "NOTHING" : "UPDATE SET " + Join(settings, ", "));
}

std::string Table::Copy() const {
  return fmt::format("COPY {} ({}) FROM STDIN", name_, Names(written_));
}

std::string Table::Upsert(size_t rows) const { return Insert(rows) + " " + Conflict(); }

std::string Table::Insert(size_t rows) const {
  return fmt::format("INSERT INTO {} AS target ({}) OVERRIDING SYSTEM VALUE VALUES {}", name_,
                     Names(written_), Tuples(rows, written_.size()));
}

std::string Table::Overwrite(size_t rows) const {
  std::vector<std::string> tuples;
  for (size_t row = 0, number = 0; row < rows; ++row) {
    std::vector<std::string> values;
    values.reserve(written_.size());
    for (const size_t position : written_)
      values.push_back(fmt::format("${}::{}", ++number, types_[position]));
    tuples.push_back("(" + Join(values, ", ") + ")");
  }
  std::vector<std::string> settings;
  std::vector<std::string> matches;
  for (const size_t position : written_) {
    if (IsInKey(position)) {
      matches.push_back(
          fmt::format("target.{0}{1} = given.{0}{1}", columns_[position], casts_[position]));
    } else {
      settings.push_back(fmt::format("{0} = given.{0}", columns_[position]));
    }
  }
  return Counted(fmt::format("UPDATE {}{} target SET {} FROM (VALUES {}) given ({}) WHERE {}",
                             only_, name_, Join(settings, ", "), Join(tuples, ", "),
                             Names(written_), Join(matches, " AND ")),
                 rows);
}

std::string Table::Delete(size_t rows) const {
  return fmt::format("DELETE FROM {}{} {}", only_, name_, Where(rows));
}

// Rows are compared as text, since not every type has an equality. The columns that surely have
// one are also compared with that, so that an index can serve.
std::string Table::DeleteEqual(std::span<const Cell> cells) const {
  constexpr std::array<std::string_view, 10> kComparable{"smallint",
                                                         "integer",
                                                         "bigint",
                                                         "numeric",
                                                         "text",
                                                         "character varying",
                                                         "uuid",
                                                         "date",
                                                         "timestamp without time zone",
                                                         "timestamp with time zone"};
  std::vector<std::string> values;
  std::string narrowing;
  for (const size_t position : written_) {
    values.push_back(fmt::format("${}::{}", values.size() + 1, whole_types_[position]));
    if (!cells[position].is_null() && std::ranges::count(kComparable, types_[position]) != 0)
      narrowing += fmt::format("{} = {} AND ", columns_[position], values.back());
  }
  return fmt::format(
      "DELETE FROM {0}{1} WHERE (tableoid, ctid) = (SELECT tableoid, ctid FROM {0}{1} "
      "WHERE {2}ROW({3})::text = ROW({4})::text LIMIT 1)",
      only_, name_, narrowing, Names(written_), Join(values, ", "));
}

std::string Table::ReplaceEqual(std::span<const Cell> cells) const {
  return InsertAfter(DeleteEqual(cells), written_.size() + 1, "EXISTS");
}

std::string Table::SelectKeys(const std::string& condition, size_t first_parameter,
                              int count) const {
  std::vector<std::string> columns;
  std::vector<std::string> values;
  for (const size_t position : key_) {
    columns.push_back(columns_[position] + casts_[position]);
    values.push_back(fmt::format("${}{}", first_parameter + values.size(), casts_[position]));
  }
  const std::string key = Join(columns, ", ");
  return fmt::format(
      "SELECT {} FROM {}{} WHERE {} AND {} ORDER BY {} LIMIT {}", key, only_, name_, condition,
      first_parameter == 0 ? "true" : fmt::format("({}) > ({})", key, Join(values, ", ")), key,
      count);
}

std::string Table::FromKey() const { return fmt::format("FROM {}{} {}", only_, name_, Where(1)); }

std::vector<size_t> Table::SetBy(const Row& row) const {
  std::vector<size_t> set;
  for (const size_t position : written_) {
    const bool moves = row.before_table != nullptr && row.before[position] != row.cells[position];
    if (IsInKey(position) ? moves : !row.cells[position].is_unavailable()) set.push_back(position);
  }
  return set;
}

std::string Table::Update(const std::vector<size_t>& set, bool may_insert, bool awaits_scan) const {
  std::string update = fmt::format("UPDATE {}{} SET ({}) = ROW{} {}", only_, name_, Names(set),
                                   Tuples(1, set.size(), key_.size() + 1), Where(1));
  if (!may_insert) return awaits_scan ? update : Counted(update, 1);
  return InsertAfter(update, key_.size() + set.size() + 1, "NOT EXISTS") + " " + Conflict();
}

std::string Table::InsertAfter(const std::string& change, size_t first_parameter,
                               std::string_view test) const {
  const std::string values = Tuples(1, written_.size(), first_parameter);
  return fmt::format(
      "WITH changed AS ({} RETURNING 1) INSERT INTO {} AS target ({}) OVERRIDING SYSTEM VALUE "
      "SELECT {} WHERE {} (SELECT FROM changed)",
      change, name_, Names(written_), values.substr(1, values.size() - 2), test);
}

}  // namespace tidemark::mirror
