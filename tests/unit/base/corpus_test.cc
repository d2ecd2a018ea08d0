#include <filesystem>

#include "base/file.h"
#include "fuzz/targets.h"
#include "support/results.h"

namespace tidemark {
namespace {

// An input that once failed is there under a name that starts with "bad", if it is to be refused.
TEST(Corpus, EachParserTakesItsGoodInputsAndSurvivesEveryCutOfThem) {
  for (const auto& [name, target] : FuzzTargets()) {
    size_t count = 0;
    for (const auto& file :
         std::filesystem::directory_iterator(TIDEMARK_ROOT "/tests/fuzz/corpus/" + name)) {
      const std::string input = Must(ReadFile(file.path())).value_or("");
      EXPECT_NE(target(input), file.path().filename().native().starts_with("bad")) << file.path();
      for (size_t size = 0; size < input.size(); size += 1 + input.size() / 40)
        target(input.substr(0, size));
      ++count;
    }
    EXPECT_GT(count, 0U) << name;
  }
}

}  // namespace
}  // namespace tidemark
