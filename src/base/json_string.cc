#include "base/json_string.h"

#include "base/simd.h"

namespace tidemark {
namespace {

void AppendEscape(char c, Bytes& out) {
  out.Append('\\');
  switch (c) {
    case '"':
    case '\\':
      out.Append(c);
      break;
    case '\n':
      out.Append('n');
      break;
    case '\r':
      out.Append('r');
      break;
    case '\t':
      out.Append('t');
      break;
    default:
      out.Append(c < 0x10 ? "u000" : "u001");
      out.Append("0123456789abcdef"[c & 0xF]);
  }
}

}  // namespace

void AppendJsonString(std::string_view text, Bytes& out) {
  out.Append('"');
  while (true) {
    const size_t plain = FindJsonEscape(text);
    out.Append(text.substr(0, plain));
    if (plain == text.size()) break;
    AppendEscape(text[plain], out);
    text.remove_prefix(plain + 1);
  }
  out.Append('"');
}

std::string JsonString(std::string_view text) {
  Bytes out;
  AppendJsonString(text, out);
  return std::string(out.view());
}

}  // namespace tidemark
