#pragma once

#include <cstring>
#include <string>
#include <vector>

#include "base/varint.h"
#include "row/row.h"
#include "row/text_forms.h"

namespace tidemark {

// Every Avro value here is a union. These bytes select its first two branches.
inline constexpr char kAvroNull = 0;
inline constexpr char kAvroPresent = 2;

// Writes the values of one type in Avro's binary encoding. For one thread.
class AvroValueWriter {
 public:
  explicit AvroValueWriter(const Type& type);

  // Returns the schema of the union that Write writes.
  std::string Schema() const;

  // Returns false if Avro has no form for the value.
  bool Write(const Cell& cell, Bytes& out) {
    if (cell.state != Cell::State::kText) {
      out.Append(kAvroNull);
      return true;
    }
    const std::string_view text = cell.text;
    const TypeKind kind = kind_;
    char* to = out.Room(1 + kZigZagBytesMax + text.size());
    *to = kAvroPresent;
    // The two most common kinds are written inline, to save a call.
    if (kind == TypeKind::kInteger) {
      out.Advance(1 + WriteZigZag(text_forms::ReadInteger(text), to + 1));
    } else if (kind == TypeKind::kText) {
      const size_t prefix = 1 + WriteZigZag(std::ssize(text), to + 1);
      out.Advance(prefix + text.size());
      if (!text.empty()) std::memcpy(to + prefix, text.data(), text.size());
    } else {
      out.Advance(1);
      return WriteText(text, out);
    }
    return true;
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
  text_forms::MicrosReader micros_;
  Bytes scratch_;
  Bytes items_;
};

}  // namespace tidemark
