#pragma once

#include <string>

namespace tidemark::mirror {

// The query behind a Reading. It has a row for each object: its Kind, whether it is needed, whether
// it is outside, and its other members as JSON. The parameters are the tables' schemas and names,
// the schemas that are copied whole, and whether the reading is whole, for schema=full, and of the
// source.
std::string ObjectsQuery();

}  // namespace tidemark::mirror
