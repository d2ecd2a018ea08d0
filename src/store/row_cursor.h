#pragma once

#include <string>
#include <string_view>

#include "store/descriptor.h"
#include "store/engine.h"

namespace tidemark::store {

// Reads a table's rows as they were at a timestamp, with their families joined. The caller must
// have a Timeline::Hold on that timestamp, which must have been at or below the high-water mark
// when the cursor was made. For one thread.
class RowCursor {
 public:
  RowCursor(Engine& engine, const Descriptor& table)
      : cursor_(engine, table.span()), families_(table.families.size()) {}

  void Seek(std::string_view key, Timestamp at);
  // Moves to the next row whose key is below `end`, if there is one.
  Result<bool> Next(std::string_view end);
  // Moves to one row, if it exists.
  Result<bool> Find(std::string_view row, Timestamp at);

  // Valid until the cursor moves.
  const std::string& row() const { return row_; }
  const std::string& cells() const { return cells_; }
  Timestamp written() const { return written_; }

 private:
  bool InRow() const { return cursor_.valid() && cursor_->row == row_; }
  bool ReadRow();

  Cursor cursor_;
  const size_t families_;
  Timestamp at_;
  std::string row_;
  std::string cells_;
  Timestamp written_;
  std::string missed_;  // If not empty, no version lies between this key and the cursor's position.
};

}  // namespace tidemark::store
