#include "source/postgres/capture/bulk_plan.h"

#include <gmock/gmock.h>

#include "support/property.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr Pace kPlainPace{kMiB, 4096, kMiB, 10ms};

TEST(BulkPlan, RangesCoverTheLogOnceAndNeverEndInAPagesHeader) {
  ForAll([] {
    const auto workers = static_cast<size_t>(Draw(1, 16));
    Lsn reached{8 * static_cast<uint64_t>(Draw(1, 1'000'000))};
    Lsn flushed{reached.value + Draw(32, 3000) * kMiB + 8 * static_cast<uint64_t>(Draw(0, 9999))};
    const auto expansion = static_cast<uint64_t>(Draw(1, 400));
    BulkPlan plan(reached, {kMiB, 100, expansion * kMiB});
    for (int growths = Draw(0, 3);; flushed.value += growths-- > 0 ? Draw(0, 40) * kMiB : 0) {
      BulkPlan::Range range = plan.Next(flushed, workers);
      if (range.ends.empty()) {
        EXPECT_LT(flushed.value - reached.value, BulkPlan::kBacklogMin);
        range = plan.NextOfTail(flushed);
      }
      if (range.ends.empty()) break;
      ASSERT_EQ(range.start, reached);
      for (const Lsn end : range.ends) {
        ASSERT_GT(end, reached);
        ASSERT_LE(end, flushed);
        EXPECT_TRUE(end == flushed || end.value % 1024 > 40);
        EXPECT_LE(end.value - reached.value, std::max(256 * kMiB / expansion, kMiB) + kKiB);
        reached = end;
      }
    }
    EXPECT_EQ(reached, flushed);
  });
}

TEST(BulkPlan, WorkersShareABacklogEvenlyAndTheFirstRowsComeSoon) {
  BulkPlan plan({512}, kPlainPace);
  const Lsn flushed{512 + 300 * kMiB};
  const auto at = [](uint64_t megabytes) { return Lsn{512 + megabytes * kMiB}; };
  EXPECT_THAT(plan.Next(flushed, 3).ends, testing::ElementsAre(at(8), at(32), at(100)));
  EXPECT_THAT(plan.Next(flushed, 3).ends, testing::ElementsAre(at(200)));
  EXPECT_THAT(plan.Next(flushed, 3).ends, testing::ElementsAre(at(300)));
  EXPECT_THAT(plan.Next(flushed, 3).ends, testing::IsEmpty());
}

TEST(BulkPlan, NoRangeEndsPastTheLog) {
  const Lsn flushed{256 * kMiB + 200};
  EXPECT_THAT(BulkPlan({8}, {kMiB}).NextOfTail(flushed).ends, testing::ElementsAre(flushed));
}

TEST(BulkPlan, AChunkFillsAtMostHalfOfAWorkersTemporaryFile) {
  const Pace nearly_doubled{10 * kMiB, 65'536, 18 * kMiB};
  const Lsn end = BulkPlan({512}, nearly_doubled).NextOfTail({1024 * kMiB}).ends.at(0);
  EXPECT_EQ(end.value, 512 + 128 * kMiB);
}

TEST(Pace, IsSlowerOnlyIfItIsSoByBothMeasures) {
  const Pace half{kMiB, 4096, kMiB, 20ms};
  EXPECT_TRUE(half.IsSlowerThan(kPlainPace, 1));
  EXPECT_FALSE(half.IsSlowerThan(kPlainPace, 3));
  EXPECT_FALSE((Pace{3 * kMiB, 4096, kMiB, 20ms}).IsSlowerThan(kPlainPace, 1));
  EXPECT_FALSE((Pace{kMiB, 4096, 3 * kMiB, 20ms}).IsSlowerThan(kPlainPace, 1));
}

}  // namespace
}  // namespace tidemark::pg
