#include <fmt/core.h>

#include "base/text.h"
#include "sql/sqlstate.h"
#include "sql/value/text_form.h"
#include "store/exec/table_writer.h"

namespace tidemark::store {
namespace {

using Key = std::vector<sql::Expr>;

Result<Split> SplitAt(const Key& key, const Descriptor& table, const std::stop_token& stop) {
  Split split{StoragePrefix(table.storage_id)};
  std::vector<Cell> cells(table.columns.size());
  std::vector<std::string> texts(key.size());
  for (size_t place = 0; place < key.size(); ++place) {
    TM_ASSIGN(const sql::Value value, Evaluate(key[place], {{}, stop}));
    if (value.is_null()) return SqlError(sqlstate::kNotNullViolation, "a key cannot be null");
    AppendKey(value, key[place].type, split.key);
    if (split.key.size() > kKeyBytesMax) {
      return SqlError(sqlstate::kLimitExceeded,
                      fmt::format("the key is larger than {}", FormatBytes(kKeyBytesMax)),
                      "split at the start of it");
    }
    cells[table.key[place]] = Cell::Text(texts[place] = ToText(value, key[place].type));
  }
  split.label = table.DescribeKey(cells);
  return split;
}

}  // namespace

Result<Plan> PlanSplit(const sql::ast::SplitTable& split, Context& context) {
  TM_ASSIGN(const DescriptorPtr table, context.transaction->Table(split.name));
  sql::Binder binder(context.environment);
  std::vector<Key> keys;
  for (const std::vector<sql::ast::Expr>& values : split.keys) {
    if (values.size() > table->key.size()) {
      return SqlError(sqlstate::kSyntaxError,
                      fmt::format("SPLIT AT has {} values, and the primary key only {}",
                                  values.size(), table->key.size()));
    }
    Key& key = keys.emplace_back(values.size());
    for (size_t place = 0; place < key.size(); ++place) {
      const ColumnDescriptor& column = table->columns[table->key[place]];
      TM_ASSIGN(key[place], binder.BindAs(values[place], column.type, column.name));
    }
  }
  return Plan{
      .run = [&context, table, keys = std::move(keys)](const RowSink&) -> Result<std::string> {
        for (const Key& key : keys) {
          TM_ASSIGN(Split at, SplitAt(key, *table, context.stop));
          context.transaction->AddSplit(*table, std::move(at));
        }
        return std::string("ALTER TABLE");
      }};
}

}  // namespace tidemark::store
