#pragma once

#include <string>

namespace tidemark::mirror {

// Returns whichever of two types holds all values of the other, or "text" if neither does. The
// types are spelled as format_type writes them.
std::string CommonType(const std::string& one, const std::string& other);

}  // namespace tidemark::mirror
