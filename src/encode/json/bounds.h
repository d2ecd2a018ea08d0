#pragma once

#include <string>

#include "row/row.h"

namespace tidemark {

// The `bounds` of a notice about a partition, with each value as a JSON key has it. Empty if the
// notice has none.
std::string BoundsAsJson(const Row& notice);

}  // namespace tidemark
