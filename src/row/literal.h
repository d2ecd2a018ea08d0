#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/bytes.h"
#include "row/row.h"

// Readers for the text that PostgreSQL prints for arrays and composites. A cell that they return
// points into the literal or into `scratch`, until the next call.
namespace tidemark {

// Reads an array's text token by token, as in `{1,NULL,"a b"}` and `{{1},{2}}`. Bounds, as in
// `[0:1]={1,2}`, are skipped. The literal and `scratch` must outlive the reader.
class ArrayReader {
 public:
  enum class Token : uint8_t { kOpen, kElement, kClose, kEnd, kMalformed };

  ArrayReader(std::string_view literal, char delimiter, Bytes& scratch);

  Token Next();
  const Cell& element() const { return element_; }

 private:
  std::string_view rest_;
  char delimiter_;
  Bytes& scratch_;
  Cell element_;
  size_t depth_ = 0;
  bool opened_ = false;
};

// Splits `(1,,"a b")` into exactly `fields.size()` cells. Returns false if the literal is
// malformed, or has another number of fields.
bool SplitComposite(std::string_view literal, std::span<Cell> fields, Bytes& scratch);

// The text form of an array of one dimension, with no null.
std::string ArrayLiteral(std::span<const std::string_view> elements);
std::string ArrayLiteral(std::span<const std::string> elements);

}  // namespace tidemark
