#include "feed/frontier.h"

#include <algorithm>

#include "support/fakes.h"
#include "support/property.h"
#include "support/results.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

std::string Letter(int index) { return {static_cast<char>('a' + index)}; }

TEST(SpanFrontier, AgreesWithOneTimestampForEachKey) {
  constexpr int kFirst = 2;
  constexpr int kPast = 10;
  ForAll([&] {
    SpanFrontier spans({Letter(kFirst), Letter(kPast)});
    std::vector<Timestamp> model(kPast + 2);
    for (int steps = Draw(1, 25); steps > 0; --steps) {
      const int first = Draw(0, kPast + 2);
      const int past = Draw(0, kPast + 2);
      const Timestamp timestamp{Draw(0, 3), Draw(0, 1)};
      spans.Forward({{Letter(first), Letter(past)}, timestamp});
      for (int key = first; key < past; ++key) model[key] = std::max(model[key], timestamp);

      const Timestamp lowest = *std::min_element(&model[kFirst], &model[kPast]);
      std::vector<ResolvedSpan> ahead;
      for (int key = kFirst; key < kPast; ++key) {
        if (model[key] == lowest) continue;
        if (key == kFirst || model[key] != model[key - 1])
          ahead.push_back({{Letter(key)}, model[key]});
        ahead.back().span.end = Letter(key + 1);
      }
      ASSERT_EQ(spans.Frontier(), lowest);
      ASSERT_EQ(spans.Ahead(), ahead);
    }
  });
}

class FrontierTest : public testing::Test {
 protected:
  void Start(const Checkpoint& from = {.start = {10}}) {
    frontier_.emplace(options_, from, source_, MakeJsonEncoder({}), sink_,
                      [this](const Checkpoint& checkpoint) -> Status {
                        TM_TRY(journal_.Note("save " + Short(checkpoint.frontier)));
                        saved_ = checkpoint;
                        return Status();
                      });
  }

  Status Deliver(Duration now, Progress progress, RowBatch rows = {}) {
    Monitor memory(kMiB);
    Aggregator aggregator(options_, MakeJsonEncoder({}));
    return frontier_->Deliver(
        Must(aggregator.Encode(
            {0, Event{std::move(rows), std::move(progress)}, Reservation(memory)})),
        Instant(now), {});
  }

  FeedOptions options_{.resolved = 0s, .checkpoint_interval = 10s};
  Journal journal_;
  FakeSource source_{journal_};
  FakeSink sink_{journal_};
  Checkpoint saved_;
  std::optional<Frontier> frontier_;
};

const Texts kSteps{"emit [1]", "flush", "save 20", "resolved 20", "release 20"};

TEST_F(FrontierTest, FlushesThenSavesThenResolvesThenReleases) {
  Start();
  Must(Deliver(0s, ResolvedTo(20), Inserts(15, 1)));
  EXPECT_EQ(journal_.Take(), kSteps);
  EXPECT_EQ(sink_.resolved_message, R"({"resolved":"20.0000000000"})");
}

TEST_F(FrontierTest, ASlowCheckpointLeavesTimeForRowsUpToASecond) {
  options_.checkpoint_interval = 20ms;
  for (const auto [took, next] : {std::pair(5ms, 20ms), {300ms, 600ms}, {60s, 61s}}) {
    Start();
    Must(Deliver(0s, ResolvedTo(20)));
    frontier_->NoteReturn(Instant(took));
    journal_.Take();
    Must(Deliver(next - 1ms, ResolvedTo(30)));
    frontier_->NoteReturn(Instant(next - 1ms));
    EXPECT_THAT(journal_.Take(), IsEmpty());
    Must(Deliver(next, ResolvedTo(40)));
    EXPECT_THAT(journal_.Take({"save"}), ElementsAre("save 40"));
  }
}

class FakeKeeper final : public CheckpointKeeper {
 public:
  explicit FakeKeeper(Journal& journal) : journal_(journal) {}

  std::string place() const override { return "a fake"; }
  Result<std::optional<std::string>> Recover(const std::string& /*feed_id*/,
                                             const std::stop_token& /*stop*/) override {
    return std::optional<std::string>();
  }
  Status Commit(const std::string& /*checkpoint*/, Timestamp resolved, bool is_interim,
                const std::stop_token& /*stop*/) override {
    return journal_.Note((is_interim ? "interim " : "commit ") + Short(resolved));
  }
  bool is_full() const override { return true; }

 private:
  Journal& journal_;
};

TEST_F(FrontierTest, ASinkThatKeepsCheckpointsGetsNoneInsideATransaction) {
  FakeKeeper keeper(journal_);
  sink_.its_keeper = &keeper;
  Start();
  Must(Deliver(0s, {.state = {{"position", "1"}}, .is_partial = true}, Inserts(15, 1)));
  Must(frontier_->Tick(Instant(1h), {}));
  Must(frontier_->Close(true, {}));
  EXPECT_THAT(journal_.Take(), ElementsAre("emit [1]"));
  Must(Deliver(1h, ResolvedTo(20), Inserts(15, 1)));
  EXPECT_THAT(journal_.Take(), ElementsAre("emit [1]", "flush", "resolved 20", "commit 20",
                                           "save 20", "release 20"));
}

TEST_F(FrontierTest, ASinkOfSnapshotsWaitsForAFrontierThatCoversItsRowsButNotForEver) {
  FakeKeeper keeper(journal_);
  sink_.its_keeper = &keeper;
  options_.commits_snapshots = true;
  options_.resolved.reset();
  Start();
  Must(Deliver(0s, ResolvedTo(20)));
  journal_.Take();
  Must(Deliver(9500ms, ResolvedTo(30)));
  Must(Deliver(9700ms, {.state = {{"position", "1"}}}, Inserts(35, 1)));
  Must(frontier_->Tick(Instant(11s), {}));
  EXPECT_THAT(journal_.Take(), ElementsAre("emit [1]"));
  Must(Deliver(11s, ResolvedTo(40)));
  EXPECT_THAT(journal_.Take(), ElementsAre("flush", "commit 40", "save 40", "release 40"));
  Must(Deliver(12s, {.state = {{"position", "2"}}}, Inserts(45, 1)));
  Must(Deliver(26s, {.state = {{"position", "3"}}}));
  EXPECT_THAT(journal_.Take(),
              ElementsAre("emit [1]", "flush", "commit 40", "save 40", "release 40"));
}

TEST_F(FrontierTest, ASinkOfSnapshotsGetsItsCheckpointThoughNoEventFollowsItsRows) {
  FakeKeeper keeper(journal_);
  sink_.its_keeper = &keeper;
  options_.commits_snapshots = true;
  options_.resolved.reset();
  Start();
  Must(Deliver(0s, ResolvedTo(20)));
  journal_.Take();
  Must(Deliver(1s, {.is_partial = true}, Inserts(35, 1)));
  EXPECT_EQ(frontier_->due(), Instant::max());
  Must(Deliver(2s, {.state = {{"position", "1"}}}));
  Must(frontier_->Tick(Instant(30s), {}));
  EXPECT_THAT(journal_.Take(),
              ElementsAre("emit [1]", "flush", "commit 20", "save 20", "release 20"));
}

TEST_F(FrontierTest, NothingIsResolvedOrReleasedByAnInterimCommit) {
  FakeKeeper keeper(journal_);
  sink_.its_keeper = &keeper;
  Start();
  Must(Deliver(0s, ResolvedTo(20)));
  journal_.Take();
  Must(Deliver(1s, ResolvedTo(30)));
  EXPECT_THAT(journal_.Take(), ElementsAre("flush", "interim 30"));
}

TEST_F(FrontierTest, ASinkThatCommitsAtFlushGetsOneSoonAfterRowsAndBeforeTheRelease) {
  sink_.is_fenced = true;
  Start();
  Must(Deliver(0s, {}, Inserts(15, 1)));
  EXPECT_EQ(frontier_->due(), Instant(100ms));
  Must(frontier_->Tick(Instant(100ms), {}));
  EXPECT_THAT(journal_.Take(), ElementsAre("emit [1]", "flush"));
  Must(Deliver(1s, ResolvedTo(20)));
  EXPECT_THAT(journal_.Take(),
              ElementsAre("flush", "save 20", "resolved 20", "flush", "release 20"));
}

TEST_F(FrontierTest, AFailureAtAnyStepStopsTheLaterOnes) {
  for (auto failing = kSteps.begin(); failing + 1 != kSteps.end(); ++failing) {
    journal_.FailAt(*failing);
    Start();
    EXPECT_EQ(ErrorOf(Deliver(0s, ResolvedTo(20), Inserts(15, 1))).cause, *failing + " failed");
    EXPECT_EQ(journal_.Take(), Texts(kSteps.begin(), failing + 1));
  }
}

TEST_F(FrontierTest, TheLowerBoundStaysAtTheStartUntilTheFrontierMoves) {
  Start({});
  Must(Deliver(0s, Created(10)));
  EXPECT_EQ(sink_.lower_bound, Timestamp{10});
  Must(Deliver(0s, ResolvedTo(10, {"a", "m"}), Inserts(10, 1)));
  EXPECT_EQ(saved_, (Checkpoint{.start = {10}, .ahead = {{{"a", "m"}, {10}}}}));
  EXPECT_EQ(sink_.lower_bound, Timestamp{10});
  EXPECT_THAT(journal_.Take({"resolved"}), IsEmpty());

  Must(Deliver(1s, ResolvedTo(10, {"m", "z"}), Inserts(10, 2)));
  EXPECT_EQ(sink_.lower_bound, Timestamp{10}) << "that frontier is not saved yet";
  Must(frontier_->Close(false, {}));
  EXPECT_EQ(saved_, (Checkpoint{.start = {10}, .frontier = {10}}));
  EXPECT_EQ(sink_.lower_bound, (Timestamp{10, 1}));
}

TEST_F(FrontierTest, TheLowerBoundDoesNotMoveWhenTheSaveFails) {
  journal_.FailAt("save 20");
  Start();
  EXPECT_FALSE(Deliver(0s, ResolvedTo(20)));
  EXPECT_EQ(sink_.lower_bound, Timestamp{10});
}

TEST_F(FrontierTest, ResumesWithItsSpansAndTheSourcesState) {
  Start({{10}, {20}, {{{"a", "m"}, {40}}}, {{"kept", "1"}, {"lsn", "1"}}});
  EXPECT_EQ(sink_.lower_bound, (Timestamp{20, 1}));
  Must(Deliver(0s, {.resolved = {{{"m", "z"}, {30}}}, .state = {{"lsn", "2"}}}));
  EXPECT_EQ(saved_, (Checkpoint{{10}, {30}, {{{"a", "m"}, {40}}}, {{"kept", "1"}, {"lsn", "2"}}}));
}

TEST_F(FrontierTest, RowsAloneCauseNoCheckpoint) {
  Start();
  Must(Deliver(1h, {}, Inserts(15, 1)));
  Must(frontier_->Tick(Instant(2h), {}));
  EXPECT_THAT(journal_.Take(), ElementsAre("emit [1]"));
}

TEST_F(FrontierTest, SaveNowDoesNotWaitForTheInterval) {
  Start();
  Must(Deliver(0s, ResolvedTo(20)));
  Must(Deliver(1s, {.state = {{"scan", "due"}}, .save_now = true}));
  EXPECT_EQ(saved_.source_state, (SourceState{{"scan", "due"}}));
  EXPECT_THAT(journal_.Take({"resolved"}), ElementsAre("resolved 20"));
}

TEST_F(FrontierTest, CheckpointsKeepTheirDistanceAndNeverLagByMoreThanTwoIntervals) {
  ForAll([&] {
    Duration now{};
    std::vector<Duration> saves;
    std::vector<Duration> unsaved;
    journal_.react = [&](const std::string& step, const std::stop_token&) {
      if (!step.starts_with("save")) return Status();
      if (!saves.empty()) EXPECT_GE(now - saves.back(), 10s);
      for (const Duration since : std::exchange(unsaved, {})) EXPECT_LE(now - since, 20s);
      saves.push_back(now);
      return Status();
    };
    const auto wait_until = [&](Duration until) {
      if (frontier_->due() <= Instant(until)) {
        now = frontier_->due().time_since_epoch();
        Must(frontier_->Tick(Instant(now), {}));
      }
      now = until;
    };
    Start();
    for (int event = 1, count = Draw(1, 15); event <= count; ++event) {
      wait_until(now + Draw(0, 25) * 500ms);
      unsaved.push_back(now);
      Must(Deliver(now, DrawBool() ? ResolvedTo(10 + event) : Progress{.state = {{"lsn", "1"}}}));
    }
    wait_until(now + 1h);
    EXPECT_THAT(unsaved, IsEmpty());
  });
}

TEST_F(FrontierTest, ResolvedMessagesKeepTheirDistanceInFeedTimeExceptTheLast) {
  options_.resolved = 100ns;
  Start();
  for (const int frontier : {1000, 1099, 1100, 1150, 1199, 1250, 1260}) {
    Must(Deliver(frontier * 1min, ResolvedTo(frontier)));
  }
  Must(frontier_->Close(false, {}));
  EXPECT_THAT(journal_.Take({"resolved"}),
              ElementsAre("resolved 1000", "resolved 1100", "resolved 1250"));
  Must(frontier_->Close(true, {}));
  EXPECT_THAT(journal_.Take({"resolved", "flush"}), ElementsAre("flush", "resolved 1260", "flush"));
}

TEST_F(FrontierTest, WithoutTheOptionThereIsNoResolvedMessage) {
  options_.resolved.reset();
  Start();
  Must(Deliver(0s, ResolvedTo(20)));
  Must(frontier_->Close(true, {}));
  EXPECT_THAT(journal_.Take({"resolved"}), IsEmpty());
  EXPECT_EQ(saved_.frontier, Timestamp{20});
}

using FrontierDeathTest = FrontierTest;

TEST_F(FrontierDeathTest, ARowBehindTheFrontierIsABug) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  Start({.start = {10}, .frontier = {20}});
  EXPECT_DEATH((void)Deliver(0s, {}, Inserts(20, 1)), "tidemark: bug");
}

}  // namespace
}  // namespace tidemark
