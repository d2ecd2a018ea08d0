#include "store/row_cursor.h"

#include <algorithm>

namespace tidemark::store {

void RowCursor::Seek(std::string_view key, Timestamp at) {
  at_ = at;
  row_.clear();
  missed_.clear();
  cursor_.Seek(key);
}

Result<bool> RowCursor::Next(std::string_view end) {
  bool found = false;
  while (!found) {
    while (InRow()) cursor_.SkipFamily();
    if (!cursor_.valid() || cursor_->row >= end) break;
    found = ReadRow();
  }
  if (!cursor_.valid()) TM_TRY(cursor_.status());
  return found;
}

Result<bool> RowCursor::Find(std::string_view row, Timestamp at) {
  // Skip the seek if `row` lies in a gap that is known to be empty. A load in key order then checks
  // all its new keys with one seek.
  if (!missed_.empty() && missed_ <= row && (!cursor_.valid() || row < cursor_->row)) return false;
  Seek(row, at);
  const bool has_versions = cursor_.valid() && cursor_->row == row;
  const bool found = has_versions && ReadRow();
  if (!cursor_.valid()) TM_TRY(cursor_.status());
  if (!has_versions) missed_ = row;
  return found;
}

// Leaves the cursor on the row's last family, so that a look-up does not pay for stepping past that
// family's old versions.
bool RowCursor::ReadRow() {
  row_ = cursor_->row;
  cells_.clear();
  written_ = {};
  while (InRow()) {
    if (cursor_->timestamp > at_) {
      cursor_.SkipTo(at_);
      continue;
    }
    const bool is_first = written_.is_zero();
    if (is_first && (cursor_->family != 0 || cursor_->change() == Change::kDelete)) return false;
    written_ = std::max(written_, cursor_->timestamp);
    cells_ += cursor_->cells();
    if (cursor_->family + size_t{1} >= families_) break;
    cursor_.SkipFamily();
  }
  return !written_.is_zero();
}

}  // namespace tidemark::store
