#pragma once

#include <nlohmann/json.hpp>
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

// Parses stored state, and returns null if the text holds a number that is not whole. Stored state
// has only whole numbers, and nlohmann would cast any other to an integer without a check. Reading
// the null as a record throws, as all other damage does.
inline nlohmann::json ParseStoredJson(std::string_view text) {
  nlohmann::json parsed = nlohmann::json::parse(text);
  for (std::vector<const nlohmann::json*> unvisited{&parsed}; !unvisited.empty();) {
    const nlohmann::json& value = *unvisited.back();
    unvisited.pop_back();
    if (value.is_number_float()) return nullptr;
    if (!value.is_structured()) continue;
    for (const nlohmann::json& member : value) unvisited.push_back(&member);
  }
  return parsed;
}

}  // namespace tidemark
