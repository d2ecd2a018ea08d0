#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "row/row.h"
#include "row/type.h"

namespace tidemark {

// One member of a JSON object, ready to write.
struct JsonMember {
  std::string name;
  size_t position = 0;  // In the list of names that it was made from.
  std::string label;    // `"name": `
};

// Members in the order that they are written: bytewise by name.
std::vector<JsonMember> SortedMembers(const std::vector<std::string>& names);

// Writes the values of one type as JSON. A text that does not fit its type, as when a composite
// has gained a field since the type was read, is written whole as a string.
class JsonValueWriter {
 public:
  explicit JsonValueWriter(const Type& type);

  void Write(const Cell& cell, Bytes& out) {
    if (cell.state == Cell::State::kText) {
      WriteText(cell.text, out);
    } else {
      out.Append("null");
    }
  }

 private:
  void WriteText(std::string_view text, Bytes& out);
  bool WriteArray(std::string_view text, Bytes& out);
  bool WriteComposite(std::string_view text, Bytes& out);

  TypeKind kind_;
  char delimiter_;
  std::vector<JsonValueWriter> members_;
  std::vector<JsonMember> sorted_fields_;
  std::vector<Cell> fields_;
  Bytes scratch_;
};

}  // namespace tidemark
