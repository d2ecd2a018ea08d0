#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace tidemark {

// One line of a case's input, in words. An argument is a word alone, or NAME=VALUE.
struct CaseLine {
  std::vector<std::string> words;

  const std::string& verb() const { return words.front(); }
  bool Has(std::string_view word) const;
  std::string Value(std::string_view name, std::string_view absent = "") const;
};

// Runs the cases in tests/unit/`path`. Each is some lines of input, a line of four dashes, and the
// lines that `run` returns for that input, up to a blank line. A line that starts with # is a
// comment. Under TIDEMARK_UPDATE_CASES=1 it rewrites the results: read them before you commit them.
void RunCases(const std::string& path, const std::function<std::string(const CaseLine&)>& run);

}  // namespace tidemark
