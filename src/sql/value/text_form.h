#pragma once

#include <string>
#include <string_view>

#include "sql/value/value.h"

// PostgreSQL's text form of a value: what clients send and get, and what the store keeps.
namespace tidemark::sql {

// Refuses what is not UTF-8, or holds a zero byte.
Status CheckEncoding(std::string_view text);

// `text` has passed CheckEncoding. The type's modifier is not applied: Cast does that.
Result<Value> ParseValue(std::string_view text, DataType type);
// As ParseValue, but quicker, for a text that AppendText wrote.
Status RestoreValue(std::string_view text, DataType type, Value& value);

// `value` is not null.
void AppendText(const Value& value, DataType type, std::string& out);
// The value's text form, or "NULL" for a null.
std::string ToText(const Value& value, DataType type);

// Refuses a value that the integer type `type` cannot hold.
Result<Value> CheckInteger(int64_t value, Scalar type);
Error OutOfRange(Scalar type);

}  // namespace tidemark::sql
