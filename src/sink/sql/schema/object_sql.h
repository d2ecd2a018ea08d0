#pragma once

#include <string>

namespace tidemark::mirror {

// The query behind a Reading. It has a row for each object: its Kind, whether it is needed, and its
// other members as JSON. The parameters are the tables' schemas and names, the schemas that are
// copied whole, three flags (the reading is whole, is for schema=full, is of the source), and the
// OIDs of tables to read under any name.
std::string ObjectsQuery();

}  // namespace tidemark::mirror
