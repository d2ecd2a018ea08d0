#pragma once

#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "base/error.h"

// A jsonb is held as PostgreSQL prints it: members sorted by length and then by bytes, no member
// twice, and numbers as numerics. Every function but Parse takes that form.
namespace tidemark::sql::jsonb {

inline constexpr size_t kDepthMax = 1000;
// The most scalars, arrays and objects in one value. Each takes about 100 bytes while the value is
// read.
inline constexpr size_t kPartsMax = 4'000'000;

Result<std::string> Parse(std::string_view text);
int Compare(std::string_view left, std::string_view right);
// A text that is the same for all equal values.
std::string Normalize(std::string_view value);

// "object", "array", "string", "number", "boolean" or "null".
std::string_view TypeOf(std::string_view value);
// As the operator ->> gives a value: a string loses its quotes, and a JSON null gives nothing.
std::optional<std::string> AsText(std::string_view value);
std::optional<std::string> Member(std::string_view value, std::string_view name);
// A negative `index` counts from the end.
std::optional<std::string> Element(std::string_view value, int64_t index);

// The operators @>, ?, || and -.
Result<bool> Contains(std::string_view value, std::string_view part, const std::stop_token& stop);
bool HasName(std::string_view value, std::string_view name);
Result<std::string> Concatenate(std::string_view left, std::string_view right);
Result<std::string> Remove(std::string_view value, std::string_view name);

}  // namespace tidemark::sql::jsonb
