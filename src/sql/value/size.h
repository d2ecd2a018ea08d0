#pragma once

#include <cstddef>

#include "sql/value/value.h"

// The limits that keep a short statement from taking all memory.
namespace tidemark::sql {

// The limit on the values that are held at once: a row, a call's arguments, or a statement's
// constants.
inline constexpr size_t kHeldBytesMax = 2 * kValueBytesMax;

// The bytes that the value's contents take, with the padding that a character(n) gets when it is
// written.
size_t SizeOf(const Value& value, DataType type);

// These refuse a size above kValueBytesMax and above kHeldBytesMax, respectively.
Status CheckValueSize(size_t bytes);
Status CheckHeldSize(size_t bytes);

}  // namespace tidemark::sql
