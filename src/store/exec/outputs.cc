#include "store/exec/outputs.h"

#include <fmt/core.h>

#include "sql/sqlstate.h"

namespace tidemark::store {

Result<Outputs> Outputs::Bind(sql::Binder& binder, const std::vector<sql::ast::Named>& targets,
                              std::span<const sql::DataType> hints) {
  Outputs outputs;
  const auto add = [&](const std::string& name, sql::Expr value) {
    outputs.columns.push_back({name, value.type});
    outputs.values.push_back(std::move(value));
  };
  for (const auto& [name, parsed] : targets) {
    const size_t count = outputs.values.size();
    if (parsed.kind == sql::ast::Expr::Kind::kStar) {
      for (size_t slot = 0; slot < binder.scope().size(); ++slot) {
        const sql::ScopeColumn& column = binder.scope()[slot];
        if (column.hidden || (!parsed.table.empty() && parsed.table != column.table)) continue;
        add(column.name, binder.BindColumn(slot));
      }
      if (outputs.values.size() == count) {
        return SqlError(sqlstate::kUnknownTable, "* has no table to stand for", "name it in FROM");
      }
    } else {
      TM_ASSIGN(sql::Expr value, binder.Bind(parsed));
      if (value.type.is_unknown()) {
        const auto type = count < hints.size() ? hints[count] : sql::DataType{sql::Scalar::kText};
        TM_ASSIGN(value,
                  binder.Coerce(std::move(value), type, sql::CastContext::kAssignment, name));
      }
      add(name, std::move(value));
    }
    if (outputs.values.size() > kColumnsMax) {
      return SqlError(sqlstate::kLimitExceeded,
                      fmt::format("a result has at most {} columns", kColumnsMax));
    }
  }
  return outputs;
}

Status Outputs::Evaluate(const sql::Frame& frame, sql::Values& row) const {
  row.resize(values.size());
  sql::Frame holding = frame;
  for (size_t index = 0; index < values.size(); ++index) {
    TM_ASSIGN(row[index], sql::Evaluate(values[index], frame));
    TM_TRY(holding.Hold(row[index], values[index].type));
  }
  return {};
}

Status Outputs::Emit(const sql::Frame& frame, const RowSink& out) const {
  if (values.empty()) return {};
  sql::Values row;
  TM_TRY(Evaluate(frame, row));
  return out(row);
}

std::optional<ResultColumns> Outputs::ColumnsIfAny() const {
  return columns.empty() ? std::nullopt : std::optional(columns);
}

size_t SizeOfRow(std::span<const sql::Value> row) {
  size_t bytes = 2 * sizeof(sql::Values);
  for (const sql::Value& value : row) bytes += value.size_bytes();
  return bytes;
}

}  // namespace tidemark::store
