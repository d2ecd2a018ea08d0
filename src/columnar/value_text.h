#pragma once

#include <string>
#include <string_view>

#include "columnar/field.h"

// Shows a record's values, for verify. Two values of a field have one text only if they are equal.
namespace tidemark::columnar {

// `value` is not null. A list or a struct is written as JSON.
std::string ValueAsText(const Field& field, std::string_view value);
std::string ValueAsJson(const Field& field, std::string_view value);

}  // namespace tidemark::columnar
