#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/simd.h"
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
  // A quicker Write for the common values in JSON. `to` must have room for the text and
  // kPlainBytesMax more. Returns the end of what it wrote, or null for any other value.
  static constexpr size_t kPlainBytesMax = 16;
  char* WritePlain(std::string_view text, bool is_in_key, char* to);
  // The text forms that stand in for a value that is not known. The placeholder is null if the type
  // has none.
  Cell zero() const;
  Cell placeholder() const;

 private:
  enum class Plain : uint8_t { kNever, kBool, kInteger, kFloat, kDecimal, kZoned, kText };

  Plain PlainForm() const;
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
  Plain plain_ = Plain::kNever;
  int scale_ = 0;  // Of a plain decimal.
  std::optional<DebeziumTimeWriter> times_;
  std::vector<DebeziumValueWriter> element_;
  ConnectSchema schema_;
  std::optional<std::string> default_;  // In its text form.
  text_forms::UnscaledWriter unscaled_;
  Bytes scratch_;
  Bytes word_;
};

inline char* DebeziumValueWriter::WritePlain(std::string_view text, bool is_in_key, char* to) {
  switch (plain_) {
    case Plain::kInteger:
      return CopyBytes(text, to);
    case Plain::kBool:
      return CopyBytes(text.starts_with('t') ? "true" : std::string_view("false"), to);
    case Plain::kFloat:
      if (is_in_key || !text_forms::IsFinite(text)) return nullptr;
      to = CopyBytes(text, to);
      return IsWholeNumber(text) ? CopyBytes(".0", to) : to;
    case Plain::kDecimal:
      // A longer number, or one that lacks the digits of its scale, may need more room.
      if (!text_forms::IsFinite(text) || std::ssize(text) <= scale_ || text.size() > 18) break;
      return WriteQuotedBase64(unscaled_.Write(text, scale_), to);
    case Plain::kZoned:
      return times_->WriteUsualZoned(text, to);
    case Plain::kText:
      return FindJsonEscape(text) == text.size() ? WriteQuoted(text, to) : nullptr;
    case Plain::kNever:
      break;
  }
  return nullptr;
}

}  // namespace tidemark
