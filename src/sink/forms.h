#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

// The forms with which the console asks for a sink's URI.
namespace tidemark {

struct SinkField {
  enum class Kind : uint8_t { kText, kSecret, kSwitch };

  // If the form's URI has {name}, the value stands there as it is, and is required. Any other field
  // is a parameter of that name, or is left out while it is empty.
  std::string_view name;
  std::string_view label;
  std::string_view
      example;  // Or, with bars between them, the only values. The first is the default.
  Kind kind = Kind::kText;
  std::string_view implies;  // A parameter that has to come with this one, as name=value.
};

struct SinkForm {
  std::string_view title;
  std::string_view summary;
  std::string_view uri;
  std::vector<SinkField> fields;
};

const std::vector<SinkForm>& SinkForms();

}  // namespace tidemark
