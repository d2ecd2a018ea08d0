#pragma once

#include <nlohmann/json.hpp>

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"

// How the API writes the values that its answers share.
namespace tidemark::web {

using Json = nlohmann::json;

template <typename Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}
inline Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }
inline double Rounded(double value) { return std::round(value * 1000) / 1000; }
inline double RoundedSeconds(int64_t nanos) { return Rounded(static_cast<double>(nanos) / 1e9); }
inline Json Time(Timestamp at) { return at.is_zero() ? Json() : Json(at.FormatUtc("%FT%TZ")); }

inline Json ErrorJson(const Error& error) {
  return {{"cause", error.cause}, {"remedy", error.remedy}};
}
inline Json ErrorsJson(const std::vector<Error>& errors) {
  Json list = Json::array();
  for (const Error& error : errors) list.push_back(ErrorJson(error));
  return list;
}

}  // namespace tidemark::web
