#include "sql/time_literal.h"

#include <fmt/core.h>

#include "base/text.h"
#include "base/units.h"

namespace tidemark {

Result<Timestamp> ParseTime(std::string_view text) {
  if (const auto timestamp = Timestamp::Parse(text)) return *timestamp;
  if (const auto date = Timestamp::ParseDate(text)) return *date;
  return Error{fmt::format("'{}' is not a timestamp", Abbreviate(text, 40)),
               "write '2031-05-28 20:26:40+02', or nanoseconds since 1970"};
}

Result<Timestamp> ParsePastTime(std::string_view text) {
  if (!ConsumePrefix(text, "-")) return ParseTime(text);
  TM_ASSIGN(const Duration ago, ParseDuration(text));
  return Timestamp{Timestamp::Now().wall_nanos - ago.count()};
}

}  // namespace tidemark
