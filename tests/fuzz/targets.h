#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tidemark {

// It may refuse any input, and aborts only on a bug. Returns whether it has taken this one.
using FuzzTarget = bool (*)(std::string_view input);

// By the name of its directory in corpus/.
const std::map<std::string, FuzzTarget>& FuzzTargets();

}  // namespace tidemark
