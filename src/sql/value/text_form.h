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
// The same for a text that AppendText wrote, which needs less work.
Status RestoreValue(std::string_view text, DataType type, Value& value);

// `value` is not null.
void AppendText(const Value& value, DataType type, std::string& out);
// "NULL" for a null.
std::string ToText(const Value& value, DataType type);

// Refuses what the integer type cannot hold.
Result<Value> CheckInteger(int64_t value, Scalar type);
Error OutOfRange(Scalar type);

}  // namespace tidemark::sql
