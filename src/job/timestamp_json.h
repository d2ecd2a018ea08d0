#pragma once

#include <nlohmann/json.hpp>

#include "base/timestamp.h"

namespace tidemark {

// The members' names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Timestamp, wall_nanos, logical)

}  // namespace tidemark
