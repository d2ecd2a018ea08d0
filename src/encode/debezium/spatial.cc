#include "encode/debezium/spatial.h"

#include <algorithm>

#include "base/text.h"
#include "row/text_forms.h"

namespace tidemark {
namespace {

// Removes the text up to the first of `ends` from `rest`, and that character too.
std::string_view TakeUntil(std::string_view& rest, std::string_view ends) {
  const std::string_view part = rest.substr(0, rest.find_first_of(ends));
  rest.remove_prefix(std::min(part.size() + 1, rest.size()));
  return part;
}

// "(1,-2.5)"
void WritePoint(std::string_view text, Bytes& scratch, ConnectWriter& out) {
  TakeUntil(text, "(");
  ConnectWriter binary(true, scratch);
  scratch.Append({"\1\1\0\0\0", 5});  // Well-known binary: little-endian, a point.
  out.OpenStruct();
  for (const std::string_view label : {R"("x":)", R"("y":)"}) {
    const std::string_view coordinate = TakeUntil(text, ",)");
    binary.Real(coordinate);
    out.Field(label).Real(coordinate);
  }
  out.Field(R"("wkb":)").Present();
  out.Binary(scratch.view());
  out.Field(R"("srid":)").Null();
  out.CloseStruct();
}

// The text is extended well-known binary, in hexadecimal. Its type has a flag if a SRID follows.
void WriteShape(std::string_view text, Bytes& scratch, ConnectWriter& out) {
  constexpr uint32_t kHasSrid = 0x2000'0000;
  for (; text.size() >= 2; text.remove_prefix(2))
    scratch.Append(static_cast<char>(ParseNumber<uint8_t>(text.substr(0, 2), 16).value_or(0)));
  const std::string_view binary = scratch.view();
  const auto word_at = [&](size_t offset) {
    uint32_t word = 0;
    for (size_t byte = 0; byte < 4 && offset + 4 <= binary.size(); ++byte)
      word = word << 8 | static_cast<uint8_t>(binary[offset + (binary[0] == 0 ? byte : 3 - byte)]);
    return word;
  };
  out.OpenStruct();
  out.Field(R"("wkb":)").Binary(binary);
  out.Field(R"("srid":)");
  if ((word_at(1) & kHasSrid) == 0) {
    out.Null();
  } else {
    out.Present();
    out.Integer(static_cast<int32_t>(word_at(5)));
  }
  out.CloseStruct();
}

// "[1,2.5]"
void WriteVector(std::string_view text, bool is_double, ConnectWriter& out) {
  TakeUntil(text, "[");
  out.OpenArray();
  while (text.size() > 1) out.Element().Real(TakeUntil(text, ",]"), is_double);
  out.CloseArray();
}

// "{1:0.5,3:2}/5". JSON has each entry of the map as a pair.
void WriteSparseVector(std::string_view text, ConnectWriter& out) {
  TakeUntil(text, "{");
  std::string_view entries = TakeUntil(text, "}");
  TakeUntil(text, "/");
  out.OpenStruct();
  out.Field(R"("dimensions":)").Integer(text_forms::ReadInteger(text));
  out.Field(R"("vector":)").OpenArray();
  while (!entries.empty()) {
    out.Element().OpenArray();
    out.Integer(text_forms::ReadInteger(TakeUntil(entries, ":")));
    if (!out.is_avro()) out.Element();
    out.Real(TakeUntil(entries, ","));
    if (!out.is_avro()) out.CloseArray();
  }
  out.CloseArray();
  out.CloseStruct();
}

}  // namespace

bool IsSpatial(const Type& type) {
  return type.kind == TypeKind::kPoint || type.extension >= Extension::kVector;
}

ConnectSchema SpatialSchemaOf(const Type& type) {
  using enum ConnectSchema::Kind;
  using Schema = ConnectSchema;
  const Schema srid = Schema{kInt32}.Optional().As("srid");
  const std::vector shape{Schema{kBytes}.As("wkb"), srid};
  switch (type.extension) {
    case Extension::kVector:
      return {kArray, "io.debezium.data.DoubleVector", 1, {{kDouble}}};
    case Extension::kHalfVector:
      return {kArray, "io.debezium.data.FloatVector", 1, {{kFloat}}};
    case Extension::kSparseVector:
      return {kStruct,
              "io.debezium.data.SparseDoubleVector",
              1,
              {Schema{kInt16}.As("dimensions"),
               Schema{kMap, "", 0, {{kInt16}, {kDouble}}}.As("vector")},
              "Sparse double vector"};
    case Extension::kGeometry:
      return {kStruct, "io.debezium.data.geometry.Geometry", 1, shape, "Geometry"};
    case Extension::kGeography:
      return {kStruct, "io.debezium.data.geometry.Geography", 1, shape, "Geography"};
    default:
      return {kStruct,
              "io.debezium.data.geometry.Point",
              1,
              {Schema{kDouble}.As("x"), Schema{kDouble}.As("y"),
               Schema{kBytes}.Optional().As("wkb"), srid},
              "Geometry (POINT)"};
  }
}

std::string_view SpatialZeroOf(const Type& type) {
  if (type.kind == TypeKind::kPoint) return "(0,0)";
  if (type.extension >= Extension::kGeometry) return "010700000000000000";  // An empty collection.
  return type.extension == Extension::kSparseVector ? "{}/0" : "[]";
}

void WriteSpatial(const Type& type, std::string_view text, Bytes& scratch, ConnectWriter& out) {
  if (type.kind == TypeKind::kPoint) return WritePoint(text, scratch, out);
  if (type.extension >= Extension::kGeometry) return WriteShape(text, scratch, out);
  if (type.extension == Extension::kSparseVector) return WriteSparseVector(text, out);
  WriteVector(text, type.extension == Extension::kVector, out);
}

}  // namespace tidemark
