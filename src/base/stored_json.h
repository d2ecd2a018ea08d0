#pragma once

#include <nlohmann/json.hpp>
#include <string_view>
#include <vector>

namespace tidemark {

// Stored state has only whole numbers, and nlohmann would cast any other to one without a check.
// Text that has another gives null, which throws like all damage when it is read as a record.
inline nlohmann::json ParseStoredJson(std::string_view text) {
  nlohmann::json parsed = nlohmann::json::parse(text);
  for (std::vector<const nlohmann::json*> unseen{&parsed}; !unseen.empty();) {
    const nlohmann::json& value = *unseen.back();
    unseen.pop_back();
    if (value.is_number_float()) return nullptr;
    if (!value.is_structured()) continue;
    for (const nlohmann::json& member : value) unseen.push_back(&member);
  }
  return parsed;
}

}  // namespace tidemark
