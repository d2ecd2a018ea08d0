#pragma once

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>
#include <string_view>
#include <tuple>
#include <vector>

// Stores a record as a list of the given fields of `it`, in their order.
// NOLINTBEGIN(bugprone-macro-parentheses): the first argument is a type.
#define TM_JSON_LIST(Record, ...)                                                               \
  inline void to_json(nlohmann::json& json, const Record& it) { json = std::tie(__VA_ARGS__); } \
  inline void from_json(const nlohmann::json& json, Record& it) {                               \
    size_t place = 0;                                                                           \
    std::apply([&](auto&... field) { (json.at(place++).get_to(field), ...); },                  \
               std::tie(__VA_ARGS__));                                                          \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace tidemark {

// Whether `json` holds a number that is not whole, outside the members named in `except`. nlohmann
// would cast such a number to an integer without a check.
inline bool HasFloat(const nlohmann::json& json, std::span<const std::string_view> except = {}) {
  for (std::vector<const nlohmann::json*> unvisited{&json}; !unvisited.empty();) {
    const nlohmann::json& value = *unvisited.back();
    unvisited.pop_back();
    if (value.is_number_float()) return true;
    if (!value.is_structured()) continue;
    for (auto member = value.begin(); member != value.end(); ++member) {
      if (value.is_array() || std::ranges::count(except, member.key()) == 0)
        unvisited.push_back(&*member);
    }
  }
  return false;
}

// Parses stored state, whose numbers are whole outside the members named in `except`. Returns null
// if one is not. Reading the null as a record throws, as all other damage does.
inline nlohmann::json ParseStoredJson(std::string_view text,
                                      std::span<const std::string_view> except = {}) {
  nlohmann::json parsed = nlohmann::json::parse(text);
  if (HasFloat(parsed, except)) return nullptr;
  return parsed;
}

}  // namespace tidemark
