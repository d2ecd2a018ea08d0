#pragma once

#include <array>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "columnar/field.h"
#include "row/table.h"

namespace tidemark::columnar {

// The field that holds the values of `column`, without ids. A type that has no exact counterpart is
// a string of its text form.
Field FieldOf(const Column& column);

// Whether the two have the same type, whatever their own names and all their ids.
bool HasSameType(const Field& left, const Field& right);
// Whether `wide` has the same type as `narrow`, or one that Iceberg can promote that type to.
bool IsAsWide(const Field& wide, const Field& narrow);

// The members of a field's JSON that hold a value of its type, and so may hold a float.
inline constexpr std::array<std::string_view, 2> kDefaultMembers{"initial-default",
                                                                 "write-default"};

// Iceberg's JSON form of a field. from_json throws a std::exception for a type that Kind lacks.
void to_json(nlohmann::json& json, const Field& field);    // NOLINT(readability-identifier-naming)
void from_json(const nlohmann::json& json, Field& field);  // NOLINT(readability-identifier-naming)

}  // namespace tidemark::columnar
