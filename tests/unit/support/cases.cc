#include "support/cases.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <sstream>
#include <utility>

namespace tidemark {

bool CaseLine::Has(std::string_view word) const { return std::ranges::count(words, word) != 0; }

std::string CaseLine::Value(std::string_view name, std::string_view absent) const {
  const std::string prefix = std::string(name) + "=";
  for (const std::string& word : words) {
    if (word.starts_with(prefix)) return word.substr(prefix.size());
  }
  return std::string(absent);
}

void RunCases(const std::string& path, const std::function<std::string(const CaseLine&)>& run) {
  const std::string whole_path = TIDEMARK_ROOT "/tests/unit/" + path;
  std::ifstream file(whole_path);
  std::string expected;
  std::string found;
  std::string results;
  bool is_in_results = false;
  int cases = 0;
  for (std::string line; std::getline(file, line);) {
    expected += line + "\n";
    is_in_results &= !line.empty();
    if (is_in_results) continue;
    found += line + "\n";
    if (line == "----") {
      found += std::exchange(results, "");
      is_in_results = true;
      ++cases;
    } else if (!line.empty() && !line.starts_with('#')) {
      std::istringstream words(line);
      const std::string result = run({{std::istream_iterator<std::string>(words), {}}});
      if (!result.empty()) results += result + "\n";
    }
  }
  ASSERT_GT(cases, 0) << whole_path;
  const char* update = std::getenv("TIDEMARK_UPDATE_CASES");
  if (update != nullptr && std::string_view(update) == "1") {
    ASSERT_TRUE(std::ofstream(whole_path) << found << std::flush);
    return;
  }
  EXPECT_EQ(expected, found) << whole_path;
}

}  // namespace tidemark
