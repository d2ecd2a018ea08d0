#include "source/postgres/catalog/defaults.h"

#include <absl/strings/str_replace.h>

#include <string>

#include "base/text.h"
#include "base/utf8.h"

namespace tidemark::pg {

ColumnTraits ParseDefault(std::string_view expression) {
  using Default = ColumnTraits::Default;
  constexpr std::string_view kNameCharacters =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.";
  if (expression.empty() || expression.starts_with("NULL::") || !IsUtf8(expression)) return {};
  if (expression == "true" || expression == "false" ||
      expression.find_first_not_of("0123456789.") == std::string_view::npos) {
    return {.default_kind = Default::kLiteral, .default_text = std::string(expression)};
  }
  // Any longer expression that starts with a constant is in parentheses.
  if (const size_t end = expression.rfind("'::");
      expression.starts_with('\'') && end != std::string_view::npos) {
    return {.default_kind = Default::kLiteral,
            .default_text =
                absl::StrReplaceAll(std::string(expression.substr(1, end - 1)), {{"''", "'"}})};
  }
  ConsumePrefix(expression, "(");
  const size_t end = expression.find_first_not_of(kNameCharacters);
  const bool is_call = end != 0 && end != std::string_view::npos && expression[end] == '(';
  return {.default_kind = is_call ? Default::kCall : Default::kOther};
}

}  // namespace tidemark::pg
