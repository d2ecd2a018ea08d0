#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "row/literal.h"
#include "row/row.h"
#include "row/type.h"

namespace tidemark {

// One member of a JSON object, ready to write.
struct JsonMember {
  std::string name;
  size_t position = 0;  // The index of `name` in the list that SortedMembers was given.
  std::string label;    // `, "name": `

  std::string_view Label(bool is_first) const {
    return std::string_view(label).substr(is_first ? 2 : 0);
  }
};

// Returns a member for each name, in the order of writing: bytewise by name.
std::vector<JsonMember> SortedMembers(const std::vector<std::string>& names);

// Writes an array of any depth. Returns false if the array is malformed, or if `write_element`
// returns false.
template <typename WriteElement>
bool WriteJsonArray(ArrayReader reader, std::string_view separator, Bytes& out,
                    WriteElement write_element) {
  using Token = ArrayReader::Token;
  for (Token previous = Token::kOpen;;) {
    const Token token = reader.Next();
    if (token == Token::kEnd || token == Token::kMalformed) return token == Token::kEnd;
    if (token != Token::kClose && previous != Token::kOpen) out.Append(separator);
    if (token != Token::kElement) {
      out.Append(token == Token::kOpen ? '[' : ']');
    } else if (!write_element(reader.element())) {
      return false;
    }
    previous = token;
  }
}

// Writes the values of one type as JSON. For one thread. It never fails: a text that does not fit
// its type, as when a composite has gained a field since the type was read, is written whole as a
// string.
class JsonValueWriter {
 public:
  // With `null_as_object`, a JSON null is written as an object, to tell it from an SQL null.
  JsonValueWriter(const Type& type, bool null_as_object);

  // `label` goes before the value.
  void Write(const Cell& cell, Bytes& out, std::string_view label = {});

 private:
  char* WritePlain(const Cell& cell, char* to) const;
  void WriteOther(std::string_view text, Bytes& out);
  bool WriteComposite(std::string_view text, Bytes& out);

  TypeKind kind_;
  char delimiter_;
  bool null_as_object_;
  std::vector<JsonValueWriter> members_;
  std::vector<JsonMember> sorted_fields_;
  std::vector<Cell> fields_;
  Bytes scratch_;
};

}  // namespace tidemark
