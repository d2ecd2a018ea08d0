#pragma once

#include <string>
#include <vector>

#include "base/bytes.h"
#include "encode/text_forms.h"
#include "row/row.h"

namespace tidemark {

// Writes the values of one type as Debezium's JSON converter does, with its default settings. For
// one thread.
class DebeziumValueWriter {
 public:
  // `type` must outlive the writer.
  explicit DebeziumValueWriter(const Type& type, bool is_element = false);

  // Describes the part of the type's modifier that affects how its values are written.
  std::string Form() const;

  // Returns false if Debezium has no form for the value.
  bool Write(const Cell& cell, Bytes& out);

 private:
  void WriteNumeric(std::string_view text, Bytes& out);
  void WriteMoney(std::string_view text, Bytes& out);
  bool WriteTimestamp(std::string_view text, Bytes& out) const;
  void WriteBits(std::string_view text, Bytes& out);
  void WritePoint(std::string_view text, Bytes& out);
  void WriteHstore(std::string_view text, Bytes& out);

  const Type& type_;
  int digits_;  // How many fractional digits a second has.
  std::vector<DebeziumValueWriter> element_;
  text_forms::UnscaledWriter unscaled_;
  Bytes scratch_;
  Bytes word_;
};

}  // namespace tidemark
