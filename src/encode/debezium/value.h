#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "encode/text_forms.h"
#include "row/row.h"

namespace tidemark {

// Writes the values of one type as Debezium's JSON converter does, with its default settings.
class DebeziumValueWriter {
 public:
  // `type` outlives it.
  explicit DebeziumValueWriter(const Type& type, bool is_element = false);

  // What of the type's modifier bears on the form of its values.
  std::string Form() const;

  // False if there is no such form.
  bool Write(const Cell& cell, Bytes& out);

 private:
  void WriteNumeric(std::string_view text, Bytes& out);
  void WriteMoney(std::string_view text, Bytes& out);
  bool WriteTimestamp(std::string_view text, Bytes& out) const;
  void WriteBits(std::string_view text, Bytes& out);
  void WritePoint(std::string_view text, Bytes& out);
  void WriteHstore(std::string_view text, Bytes& out);

  const Type& type_;
  int digits_;  // Of a second.
  std::vector<DebeziumValueWriter> element_;
  text_forms::UnscaledWriter unscaled_;
  Bytes scratch_;
  Bytes word_;
};

}  // namespace tidemark
