#include "feed/meter.h"

#include <gtest/gtest.h>

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using enum Stage;

class MeterTest : public testing::Test {
 protected:
  MeterTest() { meter.Begin({.job = 1, .label = "a", .checkpoint_interval = 1s}, start); }
  ~MeterTest() override { meter.End(); }

  std::optional<Stage> StallAt(Duration time) const { return meter.Read(start + time).stalled_at; }

  const Instant start = MonotonicNow() + 1h;
  Meters meters;
  FeedMeter meter{meters};
};

TEST_F(MeterTest, DividesItsTimeAmongTheStages) {
  meter.CountEncoding(1, start + 1s);
  meter.Enter(kSink, start + 3s);
  meter.CountEncoding(-1, start + 4s);
  meter.Enter(kCheckpoint, start + 7s);
  const auto waited = meter.Read(start + 15s).flow.waited_nanos;
  EXPECT_EQ(waited,
            (std::array<int64_t, 4>{1'000'000'000, 2'000'000'000, 4'000'000'000, 8'000'000'000}));
}

TEST_F(MeterTest, HasStalledOnceOneStepHasTakenLong) {
  EXPECT_EQ(StallAt(60s), std::nullopt);
  EXPECT_EQ(StallAt(61s), kSource);
  meter.CountEncoding(1, start + 50s);
  EXPECT_EQ(StallAt(64s), std::nullopt);
  EXPECT_EQ(StallAt(65s), kEncoder);
  meter.Enter(kSink, start + 70s);
  EXPECT_EQ(StallAt(84s), std::nullopt);
  EXPECT_EQ(StallAt(85s), kSink);
}

TEST_F(MeterTest, StaysStalledThroughRetriesUntilItMoves) {
  for (const Duration time : {1s, 5s, 14s}) {
    meter.Enter(kSink, start + time);
    meter.NoteRetry(start + time);
    meter.Enter(kSource, start + time);
  }
  EXPECT_EQ(StallAt(15s), std::nullopt);
  EXPECT_EQ(StallAt(16s), kSink);
  meter.NoteProgress();
  EXPECT_EQ(StallAt(17s), std::nullopt);
}

TEST_F(MeterTest, ACheckpointThatNeedsNoSinkEndsNoFailureOfTheSink) {
  meter.End();
  meter.Begin({.job = 1, .checkpoint_interval = 1s, .sends_resolved = true}, start);
  meter.Enter(kSink, start);
  meter.NoteRetry(start);
  meter.Confirm();
  EXPECT_FALSE(meter.NoteProgress());
  meter.AcceptOther();
  meter.Confirm();
  EXPECT_TRUE(meter.NoteProgress());
}

TEST_F(MeterTest, ForgetsTheKeysOfDeadLettersThatAnAlterMayHaveMasked) {
  meter.SetAside({.key = "[\"ann@a\"]"}, std::nullopt, 0);
  EXPECT_EQ(meters.DetailOf(1).dead_letters.size(), 1);
  meter.End();
  meter.Begin({.job = 1}, start);
  EXPECT_TRUE(meters.DetailOf(1).dead_letters.empty());
}

TEST_F(MeterTest, RecallsOnlyTimesThatAreLaterThanItsOwn) {
  meter.Accept(1, 10, std::nullopt);
  meter.Confirm({}, Timestamp{5});
  meter.Recall(Timestamp{4}, Timestamp{3});
  EXPECT_EQ(meter.Read().delivered_at, Timestamp{5});
  EXPECT_EQ(meter.Read().dead_letter_at, Timestamp{3});
  meter.Recall(Timestamp{6}, Timestamp{2});
  EXPECT_EQ(meter.Read().delivered_at, Timestamp{6});
  EXPECT_EQ(meter.Read().dead_letter_at, Timestamp{3});
}

TEST_F(MeterTest, CountsOnlyWhatIsFlushed) {
  meter.Accept(100, 1000, Timestamp{1});
  meter.NoteRetry(start);
  meter.Accept(2, 20, Timestamp{1'000'000'000});
  meter.Accept(3, 30, Timestamp{2'999'000'000});
  meter.Accept(4, 40, std::nullopt);
  EXPECT_EQ(meter.Read().flow.messages, 0);
  meter.Confirm({}, Timestamp{3'000'000'000});
  const LabelTotals totals = meters.Totals().at("a");
  EXPECT_EQ(totals.flow.messages, 9);
  EXPECT_EQ(totals.flow.bytes, 90);
  EXPECT_EQ(totals.latencies[0], 3);
  EXPECT_EQ(totals.latencies[8], 2);  // Up to 2.5 seconds.
  EXPECT_NEAR(totals.latency_seconds, 4.003, 1e-9);
}

}  // namespace
}  // namespace tidemark
