#pragma once

#include <vector>

#include "base/bytes.h"
#include "columnar/record.h"
#include "row/row.h"
#include "row/text_forms.h"

namespace tidemark::columnar {

// Turns one column's cells into a record's values. For one thread.
class ValueWriter {
 public:
  // `field` is FieldOf(column), or is as wide. `table` names the column's table in a warning.
  ValueWriter(const Column& column, const Field& field, const std::string& table);

  // Appends the value of `cell`, which is null if it is unavailable. Returns false, having appended
  // a part, if the field cannot hold the value exactly.
  bool Append(const Cell& cell, Bytes& out) {
    if (cell.state == Cell::State::kText) return AppendText(cell.text, out);
    out.Append(kNull);
    return true;
  }

 private:
  ValueWriter(const Type& type, const Field& field, std::string label);

  bool AppendText(std::string_view text, Bytes& out);
  bool AppendDecimal(std::string_view text, Bytes& out) const;
  bool AppendList(std::string_view text, Bytes& out);
  bool AppendStruct(std::string_view text, Bytes& out);
  template <typename Number>
  bool AppendInfinity(std::string_view text, Bytes& out);

  Kind kind_;
  bool is_single_ = false;  // The text is that of a real, though the field may be a double.
  char delimiter_;
  int precision_;
  int scale_;
  std::string label_;
  std::vector<ValueWriter> children_;
  text_forms::MicrosReader micros_;
  std::vector<Cell> members_;
  Bytes scratch_;
};

// The error of the kind kUnfitRow for a cell that `format` cannot represent.
Error NoFormFor(const Column& column, const Cell& cell, std::string_view format,
                std::string remedy);

inline void AppendString(std::string_view text, Bytes& out) {
  char* to = out.Room(1 + sizeof(Size) + text.size());
  const auto size = static_cast<Size>(text.size());
  *to = kPresent;
  std::memcpy(to + 1, &size, sizeof size);
  CopyBytes(text, to + 1 + sizeof size);
  out.Advance(1 + sizeof size + size);
}

}  // namespace tidemark::columnar
