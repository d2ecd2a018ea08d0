#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/error.h"

// Exact decimals, with PostgreSQL's rules for the scale of a result. Each is held as its text
// form, which is what the store and the feeds want: "-12.50", "NaN", "Infinity" or "-Infinity".
namespace tidemark::sql::numeric {

enum class Rounding : uint8_t { kHalfAway, kTowardZero, kDown, kUp };

// Reads any spelling, such as "+.5e3". At most 131072 digits before the point, and 16383 after.
Result<std::string> Parse(std::string_view text);

inline bool IsFinite(std::string_view number) { return number.back() <= '9'; }
int Compare(std::string_view left, std::string_view right);
void AppendKey(std::string_view number, std::string& out);
// Returns `number` without the zeros at the end of its fraction.
std::string_view TrimScale(std::string_view number);

std::string Negate(std::string_view number);
Result<std::string> Add(std::string_view left, std::string_view right);
Result<std::string> Multiply(std::string_view left, std::string_view right);
Result<std::string> Divide(std::string_view left, std::string_view right);
Result<std::string> Remainder(std::string_view left, std::string_view right);
// A negative `scale` rounds to tens, hundreds and so on.
Result<std::string> Round(std::string_view number, int64_t scale, Rounding rounding);
// Rounds to a column's scale, and refuses a result that has too many digits for the precision.
Result<std::string> Fit(std::string_view number, int precision, int scale);

Error DivisionByZero();

}  // namespace tidemark::sql::numeric
