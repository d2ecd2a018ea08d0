#include "base/parallel.h"

#include <gtest/gtest.h>

#include <latch>
#include <thread>
#include <vector>

namespace tidemark {
namespace {

TEST(Turns, OverlapsTheWaitsAndNothingElse) {
  constexpr size_t kCount = 8;
  Turns turns;
  std::latch all_wait(kCount);
  std::vector<size_t> steps;
  const Status done = turns.Run(kCount, kCount, [&](size_t /*index*/) {
    steps.push_back(1);
    turns.Await([&] { all_wait.arrive_and_wait(); });
    const auto kept = turns.Keep();
    const size_t before = steps.size();
    turns.Await([] { std::this_thread::yield(); });
    EXPECT_EQ(steps.size(), before);
    return turns.Run(2, 2, [&](size_t /*inner*/) {
      steps.push_back(2);
      return Status();
    });
  });
  EXPECT_TRUE(done);
  std::vector<size_t> expected(kCount, 1);
  expected.resize(3 * kCount, 2);
  EXPECT_EQ(steps, expected);
}

TEST(RunInParallel, BeginsNothingAfterAFailure) {
  size_t calls = 0;
  const Status done = RunInParallel(5, 1, [&](size_t index) {
    ++calls;
    return index == 1 ? Status(Error{"second"}) : Status();
  });
  ASSERT_FALSE(done);
  EXPECT_EQ(done.error().cause, "second");
  EXPECT_EQ(calls, 2);
}

}  // namespace
}  // namespace tidemark
