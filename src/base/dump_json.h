#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/utf8.h"

namespace tidemark {

// Applies AsUtf8 to every string and every member's name in `value`.
inline void MakeUtf8(nlohmann::json& value) {
  if (auto* text = value.get_ptr<std::string*>()) {
    *text = AsUtf8(*text);
  } else if (value.is_array()) {
    for (nlohmann::json& element : value) MakeUtf8(element);
  } else if (auto* members = value.get_ptr<nlohmann::json::object_t*>()) {
    for (auto& [name, member] : std::exchange(*members, {})) {
      MakeUtf8(member);
      (*members)[AsUtf8(name)] = std::move(member);
    }
  }
}

// `value` as JSON on one line. Use this where a string may not be UTF-8, such as an error's text:
// json::dump would throw.
inline std::string DumpJson(nlohmann::json value) {
  MakeUtf8(value);
  return value.dump();
}

}  // namespace tidemark
