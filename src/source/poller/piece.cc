#include "source/poller/piece.h"

#include <algorithm>
#include <utility>

#include "source/poller/row_builder.h"
#include "sql/condition.h"
#include "sql/value/text_form.h"
#include "store/exec/key_spans.h"
#include "store/exec/table_reader.h"
#include "store/row_cursor.h"

namespace tidemark::poller {

Result<RowCondition> RowCondition::Bind(const std::string& text, const store::Descriptor& table) {
  std::optional<sql::ast::Expr> parsed;
  if (!text.empty()) {
    TM_ASSIGN(parsed, sql::ParseCondition(text));
  }
  return Bind(parsed, table);
}

Result<RowCondition> RowCondition::Bind(const std::optional<sql::ast::Expr>& parsed,
                                        const store::Descriptor& table) {
  std::vector<sql::ScopeColumn> scope = store::ScopeOf(table, table.name);
  scope.resize(table.columns.size());
  sql::Environment environment{.now = Timestamp::Now()};
  environment.parameters.values.emplace();
  sql::Binder binder(environment, std::move(scope));
  TM_ASSIGN(sql::Expr condition, binder.BindCondition(parsed, "WHERE"));
  return RowCondition(table, std::move(condition), binder.scope());
}

RowCondition::RowCondition(const store::Descriptor& table, sql::Expr condition,
                           std::vector<sql::ScopeColumn> scope)
    : table_(&table),
      condition_(std::move(condition)),
      scope_(std::move(scope)),
      spans_(store::KeySpans(table, condition_)),
      cells_(scope_.size()),
      slots_(scope_.size()) {}

Result<bool> RowCondition::Holds(std::string_view stored, const std::stop_token& stop) {
  table_->Decode(stored, cells_);
  for (size_t slot = 0; slot < cells_.size(); ++slot) {
    if (!scope_[slot].used) continue;
    if (cells_[slot].is_null()) {
      slots_[slot] = {};
    } else {
      TM_TRY(RestoreValue(cells_[slot].text, scope_[slot].type, slots_[slot]));
    }
  }
  return sql::Holds(condition_, {slots_, stop});
}

Result<std::optional<std::string>> WritePiece(store::Engine& engine, Watchlist& list,
                                              const PieceScope& scope, const std::string& from,
                                              PieceBudget& budget, BatchWriter& out,
                                              const std::stop_token& stop) {
  const store::Descriptor& table = *scope.lease.descriptor;
  // After a truncate the table has other keys, and all its rows have come as changes.
  if (!from.empty() && !from.starts_with(table.span().start)) return std::nullopt;
  RowBuilder builder(engine, list, scope.lease);
  store::RowCursor cursor(engine, table);
  for (const Span& span :
       scope.condition != nullptr ? scope.condition->spans() : scope.lease.spans) {
    if (span.end <= from) continue;
    cursor.Seek(std::max(span.start, from), scope.at);
    while (true) {
      TM_ASSIGN(const bool found, cursor.Next(span.end));
      if (!found) break;
      if (budget.bytes == 0 || budget.rows == 0) return std::optional(cursor.row());
      budget.bytes -= std::min(budget.bytes, cursor.cells().size());
      if (scope.skips_changed && cursor.written() == scope.at) continue;
      TM_ASSIGN(const bool holds,
                scope.condition != nullptr ? scope.condition->Holds(cursor.cells(), stop) : true);
      if (!holds) continue;
      TM_TRY(builder.WriteScanned(cursor, scope.at, out));
      --budget.rows;
    }
  }
  return std::nullopt;
}

Result<bool> NextIn(const std::vector<Span>& spans, std::string_view end, Timestamp at,
                    store::RowCursor& cursor) {
  while (true) {
    TM_ASSIGN(const bool found, cursor.Next(end));
    const auto span = std::ranges::upper_bound(spans, cursor.row(), {}, &Span::end);
    if (!found || span == spans.end()) return false;
    if (span->start <= cursor.row()) return true;
    cursor.Seek(span->start, at);
  }
}

Status WriteCorrections(store::Engine& engine, Watchlist& list, const PieceScope& scope,
                        const std::vector<std::string>& keys, BatchWriter& out,
                        const std::stop_token& stop) {
  const store::Descriptor& table = *scope.lease.descriptor;
  RowBuilder builder(engine, list, scope.lease);
  store::RowCursor cursor(engine, table);
  const TableVersion& version = scope.lease.views.front().table;
  const bool is_filtered = version.plan != nullptr && version.plan->is_view;
  std::vector<Cell> cells(table.columns.size());
  for (const std::string& key : keys) {
    std::string row = table.span().start;
    for (auto position = table.key.begin(); const std::string_view part : SplitKey(key)) {
      const sql::DataType type = table.columns[*position].type;
      TM_ASSIGN(const sql::Value value, sql::ParseValue(part, type));
      AppendKey(value, type, row);
      cells[*position++] = Cell::Text(part);
    }
    TM_ASSIGN(const bool found, cursor.Find(row, scope.at));
    if (!found) {
      TM_TRY(out.Append({.operation = Operation::kDelete,
                         .timestamp = scope.at,
                         .table = &version,
                         .cells = cells,
                         .is_in_sink = true}));
      continue;
    }
    TM_ASSIGN(const bool holds, scope.condition->Holds(cursor.cells(), stop));
    if (!holds || is_filtered) TM_TRY(builder.WriteScanned(cursor, scope.at, out, true));
  }
  return {};
}

}  // namespace tidemark::poller
