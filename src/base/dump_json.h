#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/utf8.h"

namespace tidemark {

// Applies AsUtf8 to every string in `value`. Members' names are our own, and are left alone.
inline void MakeUtf8(nlohmann::json& value) {
  if (value.is_structured()) {
    for (nlohmann::json& part : value) MakeUtf8(part);
  } else if (auto* text = value.get_ptr<std::string*>(); text != nullptr && !IsUtf8(*text)) {
    *text = AsUtf8(*text);
  }
}

// `value` as JSON on one line. Use this where a string may not be UTF-8, such as an error's text:
// json::dump would throw.
inline std::string DumpJson(nlohmann::json value) {
  MakeUtf8(value);
  return value.dump();
}

}  // namespace tidemark
