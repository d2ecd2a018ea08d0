#include "support/property.h"

#include <gtest/gtest-spi.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdlib>

namespace tidemark {
namespace {

// RapidCheck reads the variable once, at its first use.
class DefaultSeed final : public testing::Environment {
  void SetUp() override {
    const char* given = std::getenv("RC_PARAMS");
    const std::string parameters = given == nullptr ? "max_success=300" : given;
    if (parameters.find("seed=") == std::string::npos) {
      setenv("RC_PARAMS", ("seed=20260528 " + parameters).c_str(), 1);
    }
  }
};

const testing::Environment* const kDefaultSeed = testing::AddGlobalTestEnvironment(new DefaultSeed);

}  // namespace

void ForAll(const std::function<void()>& property) {
  const rc::detail::TestResult result = rc::detail::checkTestable([&] {
    testing::TestPartResultArray failures;
    {
      const testing::ScopedFakeTestPartResultReporter intercept(&failures);
      property();
    }
    if (failures.size() > 0) RC_FAIL(testing::PrintToString(failures.GetTestPartResult(0)));
  });
  if (result.is<rc::detail::FailureResult>()) {
    ADD_FAILURE() << result.get<rc::detail::FailureResult>().description;
  } else {
    EXPECT_TRUE(result.is<rc::detail::SuccessResult>()) << rc::toString(result);
  }
}

int Draw(int low, int high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

std::string DrawText(std::initializer_list<std::string_view> pieces, int count_max) {
  std::string text;
  for (int count = Draw(0, count_max); count > 0; --count) {
    text += std::data(pieces)[Draw(0, static_cast<int>(pieces.size()) - 1)];
  }
  return text;
}

}  // namespace tidemark
