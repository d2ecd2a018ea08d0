#include "base/utf8.h"

#include <simdjson.h>
#include <utf8.h>

#include "base/text.h"

namespace tidemark {

bool IsUtf8(std::string_view text) { return simdjson::validate_utf8(text.data(), text.size()); }

std::string AsUtf8(std::string_view text, std::string_view escape) {
  if (IsUtf8(text)) return std::string(text);  // The usual case, at the speed of SIMD.
  std::string valid;
  while (true) {
    const size_t bad = utf8::find_invalid(text.begin(), text.end()) - text.begin();
    valid += text.substr(0, bad);
    if (bad == text.size()) return valid;
    valid += escape;
    AppendHex(text.substr(bad, 1), valid);
    text.remove_prefix(bad + 1);
  }
}

}  // namespace tidemark
