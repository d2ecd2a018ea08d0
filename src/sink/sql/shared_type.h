#pragma once

#include <string>

namespace tidemark::mirror {

// Of two types, as format_type writes them, the one that holds all values of the other; or else
// text.
std::string CommonType(const std::string& one, const std::string& other);

}  // namespace tidemark::mirror
