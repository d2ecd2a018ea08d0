#pragma once

#include <cstdint>
#include <optional>

#include "sql/value/value.h"

// Conversions between types, by PostgreSQL's rules.
namespace tidemark::sql {

// Where a cast happens. Each context allows every cast that the context before it allows.
enum class CastContext : uint8_t { kImplicit, kAssignment, kExplicit };

bool CanCast(DataType from, DataType to, CastContext context);
// Whether every value of `from` is already, unchanged, the value of `to`.
bool IsFreeCast(DataType from, DataType to);
// The type to which both are cast when they meet in one expression, if there is one.
std::optional<DataType> CommonType(DataType left, DataType right);

// CanCast must hold for these types. Only an explicit cast cuts a string that is too long.
Result<Value> Cast(Value value, DataType from, DataType to, CastContext context);

}  // namespace tidemark::sql
