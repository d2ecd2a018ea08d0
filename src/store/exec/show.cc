#include "base/text.h"
#include "store/exec/plan.h"

namespace tidemark::store {
namespace {

using Kind = sql::ast::ShowCatalog::Kind;
using Rows = std::vector<sql::Values>;
using sql::Value;

constexpr sql::DataType kText{sql::Scalar::kText};
constexpr sql::DataType kBool{sql::Scalar::kBool};
constexpr sql::DataType kCount{sql::Scalar::kInt8};

Value TextOrNull(const std::string& text) { return text.empty() ? Value() : Value(text); }

ResultColumns ColumnsOf(Kind kind) {
  if (kind == Kind::kTables) {
    return {{"table_name", kText}, {"primary_key", kText}, {"version", kCount}};
  }
  if (kind == Kind::kRanges) {
    return {{"table_name", kText},
            {"start_key", kText},
            {"end_key", kText},
            {"approximate_bytes", kCount}};
  }
  return {{"column_name", kText},    {"data_type", kText},      {"is_nullable", kBool},
          {"column_default", kText}, {"in_primary_key", kBool}, {"family", kText}};
}

Rows RowsOf(Kind kind, const Descriptor& table, Store& store) {
  Rows rows;
  if (kind == Kind::kTables) {
    std::vector<std::string> key;
    for (const size_t position : table.key) key.push_back(table.columns[position].name);
    rows.push_back({Value(table.name), Value(Join(key, ", ")), Value(int64_t{table.version})});
  } else if (kind == Kind::kRanges) {
    for (const Range& range : store.ranges().Cut(table.span())) {
      if (!rows.empty()) rows.back()[2] = Value(range.label);
      rows.push_back({Value(table.name), TextOrNull(range.label), Value(),
                      Value(static_cast<int64_t>(store.engine().ApproximateBytes(range.span)))});
    }
  } else {
    for (const ColumnDescriptor& column : table.columns) {
      rows.push_back({Value(column.name), Value(column.type.ToString()), Value(!column.not_null),
                      TextOrNull(column.sequence_id != 0 ? "serial" : column.default_sql),
                      Value(table.IsKey(rows.size())), Value(table.families[column.family])});
    }
  }
  return rows;
}

}  // namespace

Result<Plan> PlanShow(const sql::ast::ShowCatalog& show, Context& context) {
  std::vector<DescriptorPtr> tables;
  if (show.table) {
    TM_ASSIGN(tables.emplace_back(), context.transaction->Table(*show.table));
  } else {
    tables = context.transaction->Tables();
  }
  Store& store = context.transaction->store();
  return Plan{ColumnsOf(show.kind),
              [&show, &store, tables](const RowSink& out) -> Result<std::string> {
                for (const DescriptorPtr& table : tables) {
                  for (const sql::Values& row : RowsOf(show.kind, *table, store)) TM_TRY(out(row));
                }
                return std::string("SHOW");
              }};
}

}  // namespace tidemark::store
