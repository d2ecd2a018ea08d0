#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"

namespace tidemark {

// Appends `text`, which is UTF-8, as a JSON string with its quotes.
void AppendJsonString(std::string_view text, Bytes& out);
std::string JsonString(std::string_view text);

// Writes a text that needs no escape as a JSON string. Returns the end of what it wrote.
inline char* WriteQuoted(std::string_view text, char* to) {
  *to = '"';
  to = CopyBytes(text, to + 1);
  *to = '"';
  return to + 1;
}

}  // namespace tidemark
