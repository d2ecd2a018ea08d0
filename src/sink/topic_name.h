#pragma once

#include <string>
#include <string_view>

namespace tidemark {

// Makes `name` legal in Kafka and safe in a path. A character outside [A-Za-z0-9._-] becomes
// `_u00e9_`, as does each character of a text that looks like such an escape, and of "." and "..".
std::string EscapeTopic(std::string_view name);

}  // namespace tidemark
