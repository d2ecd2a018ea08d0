#include "sink/extra_headers.h"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace tidemark {

Result<Headers> ReadExtraHeaders(const std::string& text) {
  if (text.empty()) return Headers();
  const auto object = nlohmann::json::parse(text, nullptr, false);
  const auto is_string = [](const nlohmann::json& value) { return value.is_string(); };
  if (object.is_object() && std::all_of(object.begin(), object.end(), is_string)) {
    return object.get<Headers>();
  }
  return Error{"extra_headers is not a JSON object of strings",
               R"(write it like '{"x-team": "billing"}')"};
}

}  // namespace tidemark
