#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "rules/bound.h"

// A table's rules as a checkpoint keeps them. The checkpoint's version covers the format.
namespace tidemark {

std::string SerializeBoundRules(const BoundRules& rules);
// Returns nothing for a damaged text.
std::optional<BoundRules> ParseBoundRules(std::string_view stored);

}  // namespace tidemark
