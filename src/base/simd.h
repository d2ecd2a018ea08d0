#pragma once

#include <cstddef>
#include <string_view>

// Byte searches on the best vector unit of the running machine. They read no byte outside `text`,
// and return the size of `text` when there is no match.
namespace tidemark {

// The first quote, backslash or control character.
size_t FindJsonEscape(std::string_view text);
// The first tab, newline or backslash.
size_t FindCopySpecial(std::string_view text);

}  // namespace tidemark
