#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "encode/text_forms.h"
#include "row/row.h"

namespace tidemark {

// Every Avro value here is a union, whose first two branches are these.
inline constexpr char kAvroNull = 0;
inline constexpr char kAvroPresent = 2;

// Writes the values of one type in Avro's binary encoding.
class AvroValueWriter {
 public:
  explicit AvroValueWriter(const Type& type);

  // The schema of the union that it writes.
  std::string Schema() const;

  // False if there is no form for the value.
  bool Write(const Cell& cell, Bytes& out) {
    const bool is_null = cell.state != Cell::State::kText;
    out.Append(is_null ? kAvroNull : kAvroPresent);
    return is_null || WriteText(cell.text, out);
  }

 private:
  bool WriteText(std::string_view text, Bytes& out);
  void WriteDecimal(std::string_view text, Bytes& out);
  bool WriteArray(std::string_view text, Bytes& out);

  TypeKind kind_;
  char delimiter_;
  DecimalLimits limits_;
  std::vector<AvroValueWriter> element_;
  text_forms::UnscaledWriter unscaled_;
  Bytes scratch_;
  Bytes items_;
};

}  // namespace tidemark
