#include "sql/value/size.h"

#include <fmt/core.h>

#include "sql/sqlstate.h"

namespace tidemark::sql {

size_t SizeOf(const Value& value, DataType type) {
  const size_t bytes = value.size_bytes() - sizeof(Value);
  if (type.scalar != Scalar::kChar || type.modifier < 0 || value.is_null()) return bytes;
  return bytes + type.length() * (type.array ? value.array().size() : 1);
}

Status CheckValueSize(size_t bytes) {
  if (bytes <= kValueBytesMax) return {};
  return SqlError(sqlstate::kLimitExceeded,
                  fmt::format("a value would be larger than {}", FormatBytes(kValueBytesMax)),
                  "divide it among several rows");
}

Status CheckHeldSize(size_t bytes) {
  if (bytes <= kHeldBytesMax) return {};
  return SqlError(sqlstate::kLimitExceeded,
                  fmt::format("the values of one row or expression would take more than {}",
                              FormatBytes(kHeldBytesMax)),
                  "use fewer large values in one statement");
}

}  // namespace tidemark::sql
