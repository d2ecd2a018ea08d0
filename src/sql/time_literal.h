#pragma once

#include <string_view>

#include "base/error.h"
#include "base/timestamp.h"

namespace tidemark {

// Reads a feed's timestamp, or a date and time.
Result<Timestamp> ParseTime(std::string_view text);
// As ParseTime, but also reads a time before now, such as '-10s'.
Result<Timestamp> ParsePastTime(std::string_view text);

}  // namespace tidemark
