#include "store/exec/table_reader.h"

#include "sql/value/text_form.h"
#include "store/exec/key_spans.h"

namespace tidemark::store {

std::vector<sql::ScopeColumn> ScopeOf(const Descriptor& table, const std::string& alias) {
  std::vector<sql::ScopeColumn> scope;
  for (const ColumnDescriptor& column : table.columns) {
    scope.push_back({alias, column.name, column.type});
  }
  scope.push_back({alias, "crdb_internal_mvcc_timestamp", {sql::Scalar::kNumeric}, true});
  return scope;
}

TableReader::TableReader(const Transaction& transaction, const Descriptor& table)
    : transaction_(transaction),
      table_(table),
      stored_(transaction.store().engine(), table),
      cells_(table.columns.size()) {}

Status TableReader::Scan(const sql::Expr& condition, const std::vector<sql::ScopeColumn>& scope,
                         sql::Values& slots, const std::stop_token& stop, const Visit& visit) {
  const Transaction::Writes& writes = transaction_.writes();
  for (const Span& span : KeySpans(table_, condition)) {
    stored_.Seek(span.start, transaction_.snapshot());
    auto own = writes.lower_bound(span.start);
    bool has_stored = false;
    for (bool stored_is_used = true;;) {
      if (stop.stop_requested()) return Stopped();
      if (stored_is_used) {
        TM_ASSIGN(has_stored, stored_.Next(span.end));
      }
      const bool has_own = own != writes.end() && own->first < span.end;
      if (!has_stored && !has_own) break;
      stored_is_used = has_stored && (!has_own || stored_.row() <= own->first);
      if (!has_own || (has_stored && stored_.row() < own->first)) {
        TakeStored();
      } else if (!TakeOwn(*own++)) {
        continue;
      }
      TM_TRY(Load(scope, slots));
      TM_ASSIGN(const bool matches, Holds(condition, {slots, stop}));
      if (!matches) continue;
      TM_ASSIGN(const bool goes_on, visit());
      if (!goes_on) return {};
    }
  }
  return {};
}

Result<bool> TableReader::Find(std::string_view row) {
  const auto own = transaction_.writes().find(row);
  if (own != transaction_.writes().end()) return TakeOwn(*own);
  TM_ASSIGN(const bool found, stored_.Find(row, transaction_.snapshot()));
  if (found) TakeStored();
  return found;
}

void TableReader::TakeStored() {
  row_ = stored_.row();
  written_ = stored_.written();
  table_.Decode(stored_.cells(), cells_);
}

// Copies the write, since the visit may replace it.
bool TableReader::TakeOwn(const Transaction::Writes::value_type& write) {
  row_ = own_row_ = write.first;
  written_ = {};
  table_.Decode(own_cells_ = write.second.cells, cells_);
  return write.second.change != Change::kDelete;
}

Status TableReader::Load(const std::vector<sql::ScopeColumn>& scope, sql::Values& slots) const {
  for (size_t slot = 0; slot < cells_.size(); ++slot) {
    if (!scope[slot].used) continue;
    if (cells_[slot].is_null()) {
      slots[slot] = {};
    } else {
      TM_TRY(RestoreValue(cells_[slot].text, scope[slot].type, slots[slot]));
    }
  }
  if (scope[cells_.size()].used) {
    slots[cells_.size()] = written_.is_zero() ? sql::Value() : sql::Value(written_.ToString());
  }
  return {};
}

}  // namespace tidemark::store
