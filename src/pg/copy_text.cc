#include "pg/copy_text.h"

#include "base/simd.h"

namespace tidemark::pg {
namespace {

// COPY TO writes no octal or hexadecimal escapes.
char Unescape(char c) {
  const size_t control = std::string_view("btnvfr").find(c);
  return control == std::string_view::npos ? c : static_cast<char>('\b' + control);
}

}  // namespace

bool SplitCopyLine(std::string_view line, std::span<Cell> cells, Bytes& scratch) {
  scratch.Clear();
  scratch.Room(line.size());  // Earlier cells must not move.
  for (Cell& cell : cells) {
    size_t end = FindCopySpecial(line);
    if (line.starts_with("\\N")) {
      cell = {};
      end = 2;
    } else if (end == line.size() || line[end] != '\\') {
      cell = Cell::Text(line.substr(0, end));
    } else {
      const size_t start = scratch.size();
      while (end + 1 < line.size() && line[end] == '\\') {
        scratch.Append(line.substr(0, end));
        scratch.Append(Unescape(line[end + 1]));
        line.remove_prefix(end + 2);
        end = FindCopySpecial(line);
      }
      scratch.Append(line.substr(0, end));
      cell = Cell::Text(scratch.view().substr(start));
    }
    if (end == line.size() || line[end] != (&cell == &cells.back() ? '\n' : '\t')) return false;
    line.remove_prefix(end + 1);
  }
  return line.empty();
}

void AppendCopyText(std::string_view text, Bytes& out) {
  const size_t plain = FindJsonEscape(text);  // JSON escapes all that COPY does.
  out.Append(text.substr(0, plain));
  if (plain >= text.size()) return;
  text.remove_prefix(plain);
  char* const start = out.Room(2 * text.size());
  char* to = start;
  for (const char c : text) {
    const bool is_special = c == '\\' || c == '\t' || c == '\n' || c == '\r';
    if (is_special) *to++ = '\\';
    *to++ = is_special && c != '\\' ? "tn  r"[c - '\t'] : c;
  }
  out.Advance(to - start);
}

}  // namespace tidemark::pg
