// CREATE, ALTER, DROP and TRUNCATE TABLE. None of them rewrites a row.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "sql/parser.h"
#include "sql/sqlstate.h"
#include "sql/value/size.h"
#include "sql/value/text_form.h"
#include "store/exec/outputs.h"
#include "store/exec/table_writer.h"

namespace tidemark::store {
namespace {

namespace ast = sql::ast;

constexpr size_t kKeyColumnsMax = 32;
// An added column's value for the older rows is kept in every version of the descriptor.
constexpr size_t kMissingBytesMax = 64 * kKiB;

Error BadDefinition(std::string cause, std::string remedy = "") {
  return SqlError(sqlstate::kBadTableDefinition, std::move(cause), std::move(remedy));
}

// With IF EXISTS or IF NOT EXISTS, the problem is only a notice.
Status NoticeOrFail(bool optional, Error problem, Context& context) {
  if (!optional) return problem;
  context.notices.push_back(problem.cause + ", skipping");
  return {};
}

Error TableExists(std::string_view name) {
  return SqlError(sqlstate::kDuplicateTable, fmt::format("the table \"{}\" already exists", name),
                  "drop it first, or choose another name");
}

Error ColumnExists(std::string_view name) {
  return SqlError(sqlstate::kDuplicateColumn,
                  fmt::format("the column \"{}\" already exists", name));
}

// Returns null, with a notice, if the table is missing and `optional` is set.
Result<DescriptorPtr> TableIfAny(const TableName& name, bool optional, Context& context) {
  auto table = context.transaction->Table(name);
  if (table || table.error().sqlstate != sqlstate::kUnknownTable) return table;
  TM_TRY(NoticeOrFail(optional, table.error(), context));
  return DescriptorPtr();
}

Result<std::set<DescriptorPtr>> EachTableOnce(const std::vector<TableName>& names, bool optional,
                                              Context& context) {
  std::set<DescriptorPtr> tables;
  for (const TableName& name : names) {
    TM_ASSIGN(DescriptorPtr table, TableIfAny(name, optional, context));
    if (table != nullptr) tables.insert(std::move(table));
  }
  return tables;
}

Result<uint8_t> FamilyNamed(const std::string& name, Descriptor& table) {
  if (name.empty()) return uint8_t{0};
  const size_t index = std::ranges::find(table.families, name) - table.families.begin();
  if (index == kFamiliesMax) {
    return SqlError(sqlstate::kLimitExceeded,
                    fmt::format("a table has at most {} column families", kFamiliesMax));
  }
  if (index == table.families.size()) table.families.push_back(name);
  return static_cast<uint8_t>(index);
}

// Adds the column to `table`, and returns the column's bound default.
Result<sql::Expr> AppendColumn(const ast::ColumnDefinition& definition, Descriptor& table,
                               Context& context) {
  if (table.FindColumn(definition.name)) return ColumnExists(definition.name);
  if (table.columns.size() == kColumnsMax) {
    return SqlError(sqlstate::kLimitExceeded,
                    fmt::format("a table has at most {} columns", kColumnsMax));
  }
  ColumnDescriptor column{.id = ++table.last_column_id,
                          .name = definition.name,
                          .type = definition.type,
                          .not_null = definition.not_null || definition.serial,
                          .default_sql = definition.default_sql};
  if (definition.serial) column.sequence_id = context.transaction->store().catalog().NewId();
  TM_ASSIGN(column.family, FamilyNamed(definition.family, table));
  table.columns.push_back(column);
  if (column.default_sql.empty()) return sql::Expr{};

  TM_ASSIGN(const ast::Expr parsed, sql::ParseExpression(column.default_sql));
  // Bind without this statement's parameters, since the default outlives them.
  sql::Environment environment{
      context.environment.now, context.environment.setting, {{}, sql::Values()}, context.stop};
  return sql::Binder(environment).BindAs(parsed, column.type, column.name);
}

Status SetKey(const std::vector<std::string>& names, Descriptor& table) {
  if (names.empty()) {
    return BadDefinition(fmt::format("\"{}\" has no primary key, which a feed needs", table.name),
                         "mark a column PRIMARY KEY, or add id bigserial PRIMARY KEY");
  }
  if (names.size() > kKeyColumnsMax) {
    return SqlError(sqlstate::kLimitExceeded,
                    fmt::format("a primary key has at most {} columns", kKeyColumnsMax));
  }
  TM_ASSIGN(table.key, FindColumns(table, names));
  for (const size_t position : table.key) {
    ColumnDescriptor& column = table.columns[position];
    if (column.type.scalar == sql::Scalar::kJsonb) return Lacks("jsonb in a primary key");
    if (column.family != 0) {
      return BadDefinition("the primary key's columns are in different families",
                           "put them all in one");
    }
    column.not_null = true;
  }
  return {};
}

Status AddColumn(const ast::Alteration& alteration, Descriptor& table, Context& context) {
  const ast::ColumnDefinition& definition = alteration.column;
  if (table.FindColumn(definition.name)) {
    return NoticeOrFail(alteration.optional, ColumnExists(definition.name), context);
  }
  TM_ASSIGN(const sql::Expr fallback, AppendColumn(definition, table, context));
  if (definition.serial || IsVolatile(fallback)) {
    return Lacks("ADD COLUMN with a default that differs from row to row",
                 "add it without one, then UPDATE the rows");
  }
  TM_ASSIGN(const sql::Value value, Evaluate(fallback, {{}, context.stop}));
  if (SizeOf(value, definition.type) > kMissingBytesMax) {
    return SqlError(
        sqlstate::kLimitExceeded,
        fmt::format("the new column's default is larger than {}", FormatBytes(kMissingBytesMax)),
        "add it without one, then UPDATE the rows");
  }
  if (!value.is_null()) table.columns.back().missing = ToText(value, definition.type);
  if (!value.is_null() || !definition.not_null) return {};
  // Refuse even if the table is empty: another transaction may be about to insert rows.
  return SqlError(
      sqlstate::kNotNullViolation,
      fmt::format("the new column \"{}\" is NOT NULL, and has no default", definition.name),
      "give it a DEFAULT for the rows that exist");
}

Status DropColumn(const ast::Alteration& alteration, Descriptor& table, Context& context) {
  const auto found = FindColumns(table, {alteration.column.name});
  if (!found) return NoticeOrFail(alteration.optional, found.error(), context);
  const size_t position = found->front();
  if (table.IsKey(position)) return Lacks("changes of a primary key", "create a new table");
  table.columns.erase(table.columns.begin() + static_cast<ptrdiff_t>(position));
  for (size_t& part : table.key) part -= part > position ? 1 : 0;
  return {};
}

Status Apply(const ast::Alteration& alteration, Descriptor& table, Context& context) {
  using enum ast::Alteration::Kind;
  if (alteration.kind == kAddColumn) return AddColumn(alteration, table, context);
  if (alteration.kind == kDropColumn) return DropColumn(alteration, table, context);
  if (alteration.kind == kRenameTable) {
    if (context.transaction->FindTable(alteration.new_name))
      return TableExists(alteration.new_name);
    table.name = alteration.new_name;
    return {};
  }
  TM_ASSIGN(const auto found, FindColumns(table, {alteration.column.name}));
  if (table.FindColumn(alteration.new_name)) return ColumnExists(alteration.new_name);
  table.columns[found.front()].name = alteration.new_name;
  return {};
}

}  // namespace

Result<std::string> Define(const ast::CreateTable& create, Context& context) {
  std::string tag = "CREATE TABLE";
  Descriptor table{.families = {"primary"}};
  TM_ASSIGN(table.name, LocalName(create.name));
  if (context.transaction->FindTable(table.name)) {
    TM_TRY(NoticeOrFail(create.if_not_exists, TableExists(table.name), context));
    return tag;
  }
  table.id = table.storage_id = context.transaction->store().catalog().NewId();
  table.key_name = create.key_name.empty() ? table.name + "_pkey" : create.key_name;
  // The first family is the key's.
  for (const ast::ColumnDefinition& column : create.columns) {
    if (!column.family.empty() && std::ranges::count(create.key, column.name) != 0) {
      table.families.front() = column.family;
    }
  }
  for (const ast::ColumnDefinition& column : create.columns) {
    TM_TRY(AppendColumn(column, table, context));
  }
  TM_TRY(SetKey(create.key, table));
  TM_TRY(context.transaction->Define(std::move(table)));
  return tag;
}

Result<std::string> Define(const ast::AlterTable& alter, Context& context) {
  TM_ASSIGN(const DescriptorPtr current, TableIfAny(alter.name, alter.if_exists, context));
  if (current != nullptr) {
    Descriptor table = *current;
    for (const ast::Alteration& alteration : alter.alterations) {
      TM_TRY(Apply(alteration, table, context));
    }
    TM_TRY(context.transaction->Define(std::move(table)));
  }
  return std::string("ALTER TABLE");
}

Result<std::string> Define(const ast::DropTables& drop, Context& context) {
  TM_ASSIGN(const auto tables, EachTableOnce(drop.names, drop.if_exists, context));
  for (const DescriptorPtr& current : tables) {
    Descriptor table = *current;
    table.dropped = true;
    TM_TRY(context.transaction->Define(std::move(table)));
  }
  return std::string("DROP TABLE");
}

Result<std::string> Define(const ast::Truncate& truncate, Context& context) {
  Catalog& catalog = context.transaction->store().catalog();
  TM_ASSIGN(const auto tables, EachTableOnce(truncate.names, false, context));
  for (const DescriptorPtr& current : tables) {
    Descriptor table = *current;
    table.storage_id = catalog.NewId();
    for (ColumnDescriptor& column : table.columns) {
      if (truncate.restart_identity && column.sequence_id != 0) {
        column.sequence_id = catalog.NewId();
      }
    }
    TM_TRY(context.transaction->Define(std::move(table)));
  }
  return std::string("TRUNCATE TABLE");
}

}  // namespace tidemark::store
