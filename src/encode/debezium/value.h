#pragma once

#include <optional>
#include <string>
#include <vector>

#include "encode/connect/writer.h"
#include "encode/debezium/times.h"
#include "row/row.h"
#include "row/text_forms.h"
#include "spec/debezium_options.h"

namespace tidemark {

// Gives the values of one type the schema and the form that Debezium does. For one thread.
class DebeziumValueWriter {
 public:
  // `type` must outlive the writer.
  DebeziumValueWriter(const Type& type, const ColumnTraits& traits, const DebeziumOptions& options,
                      bool is_element = false);

  const ConnectSchema& schema() const { return schema_; }
  // Describes all that the JSON of a value depends on.
  std::string Form() const;

  // Whether the cell leaves as a null. A decimal has no form for NaN and the infinities.
  bool IsNull(const Cell& cell) const {
    if (cell.is_unavailable()) return placeholder().is_null();
    return cell.is_null() || (is_precise_ && !text_forms::IsFinite(cell.text));
  }
  // Returns false if Debezium has no form for the value. An unavailable cell becomes Debezium's
  // placeholder, and a null in a required field the default, or a zero.
  bool Write(const Cell& cell, ConnectWriter& out);
  // The text forms that stand in for a value that is not known. The second is null if the type has
  // none.
  Cell zero() const;
  Cell placeholder() const;

 private:
  ConnectSchema SchemaOfType(const ColumnTraits& traits) const;
  ConnectSchema SchemaOfDecimal() const;
  ConnectSchema SchemaOfText(const ColumnTraits& traits) const;
  std::optional<std::string> DefaultOf(const ColumnTraits& traits) const;

  bool WriteText(std::string_view text, ConnectWriter& out);
  void WriteNumeric(std::string_view text, ConnectWriter& out);
  void WriteMoney(std::string_view text, ConnectWriter& out);
  void WriteBits(std::string_view text, ConnectWriter& out);
  void WriteHstore(std::string_view text, ConnectWriter& out);
  bool WriteArray(std::string_view text, ConnectWriter& out);

  const Type& type_;
  DecimalHandling decimals_;
  bool is_precise_;
  bool has_schemas_;
  std::optional<DebeziumTimeWriter> times_;
  std::vector<DebeziumValueWriter> element_;
  ConnectSchema schema_;
  std::optional<std::string> default_;  // In its text form.
  text_forms::UnscaledWriter unscaled_;
  Bytes scratch_;
  Bytes word_;
};

}  // namespace tidemark
