#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"

namespace tidemark {

// Appends `text`, which is UTF-8, as a JSON string with its quotes.
void AppendJsonString(std::string_view text, Bytes& out);
std::string JsonString(std::string_view text);

}  // namespace tidemark
