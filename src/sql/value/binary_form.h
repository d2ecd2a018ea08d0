#pragma once

#include <string>
#include <string_view>

#include "sql/value/value.h"

// PostgreSQL's binary form of a value, which drivers use for parameters and results.
namespace tidemark::sql {

Result<Value> ParseBinary(std::string_view bytes, DataType type);
// `value` is not null.
void AppendBinary(const Value& value, DataType type, std::string& out);

}  // namespace tidemark::sql
