#pragma once

#include <algorithm>
#include <string_view>

#include "base/bytes.h"
#include "base/json_string.h"
#include "base/varint.h"
#include "encode/connect/schema.h"
#include "encode/json/plan.h"

namespace tidemark {

// Writes `bytes` in base64, between quotes. `to` must have room for a third more than `bytes`, plus
// six bytes. Returns the end of what it wrote.
char* WriteQuotedBase64(std::string_view bytes, char* to);

// Whether a finite number has neither a point nor an exponent.
inline bool IsWholeNumber(std::string_view number) {
  return std::ranges::none_of(number, [](char c) { return c == '.' || c == 'e'; });
}

// Appends values as Kafka Connect's JSON converter or its Avro converter does. The caller follows
// the schema. `out` must outlive the writer.
class ConnectWriter {
 public:
  ConnectWriter(bool is_avro, Bytes& out) : is_avro_(is_avro), out_(out) {}

  bool is_avro() const { return is_avro_; }
  Bytes& out() { return out_; }
  // A key's bytes choose its partition, so its numbers have to be written just as Java does.
  void set_in_key(bool is_in_key) { is_in_key_ = is_in_key; }

  // Each value starts with Null or Present. In Avro's union, null is the second branch if the
  // schema has a default, and otherwise the first.
  void Null(const ConnectSchema& schema) {
    is_avro_ ? out_.Append(schema.default_json.empty() ? '\0' : '\2') : out_.Append("null");
  }
  void Present(const ConnectSchema& schema) {
    if (is_avro_ && schema.is_optional) out_.Append(schema.default_json.empty() ? '\2' : '\0');
  }
  // The same, for an optional value with no default.
  void Null() { is_avro_ ? out_.Append('\0') : out_.Append("null"); }
  void Present() { Mark('\2', true); }

  void Boolean(bool value) {
    is_avro_ ? out_.Append(static_cast<char>(value)) : out_.Append(value ? "true" : "false");
  }
  void Integer(int64_t value) { is_avro_ ? AppendZigZag(value, out_) : WriteInteger(value, out_); }
  void String(std::string_view text) {
    is_avro_ ? AppendSized(text, out_) : AppendJsonString(text, out_);
  }
  void Binary(std::string_view bytes);
  // `text` is a number as PostgreSQL prints it.
  void Real(std::string_view text, bool is_double = true);
  // Writes the double that is nearest to a decimal of any length.
  void Rounded(std::string_view decimal);

  void OpenStruct() { Mark('{', false); }
  // `label` is the field's name as JSON, with a colon.
  ConnectWriter& Field(std::string_view label) {
    if (is_avro_) return *this;
    if (out_.view().back() != '{') out_.Append(',');
    out_.Append(label);
    return *this;
  }
  void CloseStruct() { Mark('}', false); }

  // In Avro, each element is a block of its own, so that none has to be counted ahead.
  void OpenArray() { Mark('[', false); }
  ConnectWriter& Element() {
    if (is_avro_ || out_.view().back() != '[') out_.Append(is_avro_ ? '\2' : ',');
    return *this;
  }
  void CloseArray() { out_.Append(is_avro_ ? '\0' : ']'); }

 private:
  void Mark(char mark, bool for_avro) {
    if (is_avro_ == for_avro) out_.Append(mark);
  }

  const bool is_avro_;
  bool is_in_key_ = false;
  Bytes& out_;
};

}  // namespace tidemark
