#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/error.h"

// The frame of a stored text: a line with its format's name and version, and a CRC-32 of the rest.
namespace tidemark {

struct StoredFormat {
  std::string_view name;
  unsigned version = 1;
};

std::string Frame(const StoredFormat& format, std::string_view body);
// Returns the body, or nothing if the text is damaged. Refuses a version after that of `newest`.
Result<std::optional<std::string_view>> Unframe(const StoredFormat& newest,
                                                std::string_view stored);

}  // namespace tidemark
