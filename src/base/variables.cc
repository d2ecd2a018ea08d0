#include "base/variables.h"

#include <absl/strings/ascii.h>
#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>

#include "base/file.h"
#include "base/http.h"
#include "base/text.h"
#include "base/utf8.h"

namespace tidemark {
namespace {

constexpr std::string_view kOpening = "${";
constexpr std::string_view kFileOpening = "${file:";

Result<std::string> ValueOf(std::string_view name) {
  if (ConsumePrefix(name, kFileOpening.substr(kOpening.size())))
    return ReadSecretFile(std::string(name));
  const auto is_legal = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (name.empty() || !std::ranges::all_of(name, is_legal)) {
    return Error{"a ${ is not followed by a variable's name and a }",
                 "write ${NAME} or ${file:/path}, or %24{ for those two characters in a URI"};
  }
  const char* value = secure_getenv(std::string(name).c_str());
  if (value != nullptr && *value != '\0') return value;
  return Error{fmt::format("the variable {} is {}", Abbreviate(name, 100),
                           value == nullptr ? "not set" : "empty"),
               "set it in Tidemark's environment"};
}

std::string EscapeKeywordValue(std::string_view value) {
  std::string escaped;
  for (const char c : value) {
    if (absl::ascii_isspace(c) || c == '\'' || c == '\\') escaped += '\\';
    escaped += c;
  }
  return escaped;
}

// Replaces the variables that start with `opening`.
Result<std::string> Replace(std::string_view text, Escaping escaping, std::string_view opening) {
  const std::string masked = MaskFiles(text);
  const size_t scheme_end = masked.find("://");
  if (escaping == Escaping::kUri && text.find(opening) < scheme_end) {
    return Error{"a variable cannot stand for a URI's scheme", "write, say, kafka://${BROKERS}"};
  }
  const size_t query = masked.find('?');
  const size_t at = masked.rfind('@', masked.find_first_of("/?", scheme_end + 3));
  std::string expanded;
  size_t done = 0;
  for (size_t start = 0; (start = text.find(opening, done)) != std::string::npos;) {
    const size_t end = text.find('}', start);
    TM_ASSIGN(std::string value,
              ValueOf(end == std::string::npos ? "" : text.substr(start + 2, end - start - 2)));
    if (escaping == Escaping::kKeywords) value = EscapeKeywordValue(value);
    if (escaping == Escaping::kUri && (start > query || (at != std::string::npos && start < at)))
      value = PercentEncode(value);
    expanded.append(text, done, start - done).append(value);
    done = end + 1;
  }
  return expanded.append(text, done);
}

}  // namespace

bool HasVariables(std::string_view text) { return text.find(kOpening) != std::string_view::npos; }

bool NamesFile(std::string_view text) { return text.find(kFileOpening) != std::string_view::npos; }

Result<std::string> Expand(std::string_view text, Escaping escaping) {
  return Replace(text, escaping, kOpening);
}

Result<std::string> ExpandFiles(std::string_view text, Escaping escaping) {
  return Replace(text, escaping, kFileOpening);
}

std::string MaskFiles(std::string_view text) {
  std::string masked(text);
  for (size_t start = 0; (start = masked.find(kFileOpening, start)) != std::string::npos;) {
    const size_t size = std::min(masked.find('}', start), masked.size() - 1) + 1 - start;
    masked.replace(start, size, size, 'x');
  }
  return masked;
}

Result<std::string> ReadSecretFile(const std::string& path) {
  TM_ASSIGN(const auto contents, ReadFile(path));
  std::string_view text = contents ? *contents : std::string_view();
  ConsumePrefix(text, kByteOrderMark);
  while (text.ends_with('\n') || text.ends_with('\r')) text.remove_suffix(1);
  if (text.find('\0') != std::string_view::npos)
    return Error{fmt::format("the file {} has a zero byte", path), "save it as text, in UTF-8"};
  if (!text.empty()) return std::string(text);
  return Error{fmt::format("the file {} {}", path, contents ? "is empty" : "does not exist"),
               "write the secret to it, or correct the path", Retry::kWithBackoff};
}

}  // namespace tidemark
