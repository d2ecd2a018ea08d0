#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"
#include "encode/connect/writer.h"
#include "row/text_forms.h"
#include "row/type.h"
#include "spec/debezium_options.h"

namespace tidemark {

// Writes the dates, times or intervals of one type as Debezium does. For one thread.
class DebeziumTimeWriter {
 public:
  DebeziumTimeWriter(const Type& type, TimePrecision precision, bool is_element);

  static bool Takes(TypeKind kind) {
    return kind >= TypeKind::kDate && kind <= TypeKind::kInterval;
  }

  ConnectSchema Schema() const;
  // How many fractional digits a second has, where the schema does not say.
  int digits() const { return kind_ == TypeKind::kTimestampTz ? digits_ : 0; }
  // The text form of the type's zero: the start of 1970, midnight, or an empty interval.
  std::string_view zero() const;
  // Returns false if Debezium has no form for the value.
  bool Write(std::string_view text, ConnectWriter& out);
  // Writes the JSON of a timestamptz whose year has four digits and is not BC. Returns the end of
  // what it wrote, or null for any other.
  char* WriteUsualZoned(std::string_view text, char* to) const;

 private:
  enum class Unit : uint8_t { kMillis, kMicros, kNanos, kText };

  bool WriteCount(__int128_t micros, ConnectWriter& out) const;
  void WriteText(std::string_view text, ConnectWriter& out);

  TypeKind kind_;
  bool is_connect_;
  int digits_;
  Unit unit_ = Unit::kMicros;
  text_forms::MicrosReader micros_;
  Bytes text_;
};

}  // namespace tidemark
