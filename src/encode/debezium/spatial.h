#pragma once

#include <string_view>

#include "encode/connect/writer.h"
#include "row/type.h"

// Points, PostGIS's shapes and pgvector's vectors, as Debezium has them.
namespace tidemark {

bool IsSpatial(const Type& type);
ConnectSchema SpatialSchemaOf(const Type& type);
// The text form of the value that stands in for one that is not known.
std::string_view SpatialZeroOf(const Type& type);
void WriteSpatial(const Type& type, std::string_view text, Bytes& scratch, ConnectWriter& out);

}  // namespace tidemark
