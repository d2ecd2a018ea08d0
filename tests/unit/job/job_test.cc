#include "job/job.h"

#include <deque>

#include "support/fakes.h"
#include "support/results.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

class FakeState final : public StateStore {
 public:
  explicit FakeState(Journal& journal) : journal_(journal) {}

  Result<std::optional<JobRecord>> Load() override { return record; }
  Status Save(const JobRecord& next) override {
    TM_TRY(journal_.Note("save epoch " + std::to_string(next.epoch) + " at " +
                         Short(next.checkpoint.frontier)));
    record = next;
    return {};
  }
  Status Remove() override {
    record.reset();
    return journal_.Note("forget");
  }

  std::optional<JobRecord> record;

 private:
  Journal& journal_;
};

Error Fault(Retry retry) { return {"connection lost, try again", "", retry}; }

// A source that creates the feed if it is new, resolves up to `frontier`, and ends with `end`.
FakeSource::Script Reach(int64_t frontier, const Status& end) {
  return [=](EventWriter& out, const std::stop_token& stop) -> Status {
    TM_TRY(out.Push({.progress = {.resolved = {{kEverything, {frontier}}}, .start = {10}}}, stop));
    return end;
  };
}

class Job : public testing::Test {
 protected:
  Job() { current = this; }

  // Each attempt plays the next script.
  JobEnd Run(std::deque<FakeSource::Script> scripts) {
    scripts_ = std::move(scripts);
    return RunJob(spec_, state_, stop_.get_token());
  }

  std::unique_ptr<Source> MakeSource() {
    const auto play = [this](EventWriter& out, const std::stop_token& stop) {
      if (scripts_.empty()) return Status(Error{"one attempt too many"});
      const FakeSource::Script script = scripts_.front();
      scripts_.pop_front();
      return script(out, stop);
    };
    return std::make_unique<FakeSource>(journal_, play, database_);
  }

  static Result<std::unique_ptr<Sink>> OpenFake(const Uri& uri, const SinkContext& /*context*/,
                                                const std::stop_token& /*stop*/) {
    return std::make_unique<FakeSink>(current->journal_, uri.path);
  }

  void LeaveAFeedAt20() {
    ASSERT_TRUE(Run({Reach(20, Stopped())}).started);
    journal_.Take();
  }

  static inline Job* current = nullptr;  // OpenSink is a plain function.
  Journal journal_;
  FakeState state_{journal_};
  std::string database_ = "shop";
  std::deque<FakeSource::Script> scripts_;
  std::stop_source stop_;
  JobSpec spec_{.targets = {{{"orders"}}, {{"items"}}},
                .options = {.checkpoint_interval = 1h},
                .sink = {.uri = {.path = "/out"}, .open = OpenFake},
                .make_source = [this](const JobRecord&, bool) { return MakeSource(); },
                .memory = MemoryPlan(kMiB)};
};

TEST_F(Job, SavesAHigherEpochBeforeEachAttemptAndResumesFromTheCheckpoint) {
  const JobEnd end = Run({Reach(20, Fault(Retry::kWithBackoff)), Reach(30, Stopped())});
  EXPECT_TRUE(ErrorOf(end.status).stopped());
  EXPECT_THAT(journal_.Take({"prepare", "start", "save", "run", "drop"}),
              (testing::ElementsAreArray({"prepare 0", "start epoch 1", "save epoch 1 at 0", "run",
                                          "save epoch 1 at 20", "prepare 20", "start epoch 2",
                                          "save epoch 2 at 20", "run", "save epoch 2 at 30"})));
}

TEST_F(Job, ALaterProcessKeepsTheIdAndRaisesTheEpoch) {
  LeaveAFeedAt20();
  const std::string id = state_.record.value().feed_id;
  std::swap(spec_.targets[0], spec_.targets[1]);
  spec_.options.resolved = 5s;
  EXPECT_TRUE(Run({Reach(30, Stopped())}).started);
  EXPECT_THAT(journal_.Take({"prepare", "start"}), ElementsAre("prepare 20", "start epoch 2"));
  EXPECT_EQ(state_.record.value().feed_id, id);
}

TEST_F(Job, TheSourceDoesNotRunIfTheRecordCannotBeSaved) {
  journal_.FailAt("save epoch 1 at 0");
  EXPECT_FALSE(Run({Reach(20, {})}).started);
  EXPECT_THAT(journal_.Take({"run"}), IsEmpty());
}

TEST_F(Job, ARetryIgnoresACheckpointThatWasNotSaved) {
  LeaveAFeedAt20();
  journal_.react = [](const std::string& step, const std::stop_token&) {
    return step == "save epoch 2 at 30" ? Status(Fault(Retry::kWithBackoff)) : Status();
  };
  EXPECT_TRUE(ErrorOf(Run({Reach(30, {}), Reach(40, Stopped())}).status).stopped());
  EXPECT_THAT(journal_.Take({"prepare", "release"}),
              ElementsAre("prepare 20", "prepare 20", "release 40"));
}

TEST_F(Job, OtherErrorsEndItWhateverTheirTextAndLeaveItResumable) {
  for (const Retry retry : {Retry::kAfterRemedy, Retry::kNever}) {
    const JobEnd end = Run({Reach(20, Fault(retry))});
    EXPECT_EQ(ErrorOf(end.status).retry, retry);
    EXPECT_TRUE(end.started);
    EXPECT_THAT(journal_.Take({"run", "drop", "forget"}), ElementsAre("run"));
  }
}

TEST_F(Job, AStopEndsTheRetries) {
  LeaveAFeedAt20();
  int connects = 0;
  journal_.react = [&](const std::string& step, const std::stop_token&) {
    if (step != "connect" || ++connects == 1) return Status();
    stop_.request_stop();
    return Status(Fault(Retry::kWithBackoff));
  };
  EXPECT_TRUE(ErrorOf(Run({Reach(30, Fault(Retry::kWithBackoff))}).status).stopped());
  EXPECT_EQ(connects, 2);
}

TEST_F(Job, RefusesAnotherFeedsStateAndChangesNothing) {
  LeaveAFeedAt20();
  const auto record = state_.record;
  const JobSpec spec = spec_;
  const std::pair<const char*, std::function<void()>> changes[] = {
      {"its list of tables", [&] { spec_.targets.pop_back(); }},
      {"its list of fixed options", [&] { spec_.options.diff = true; }},
      {"its sink", [&] { spec_.sink.uri.path = "/elsewhere"; }},
      {"its source", [&] { database_ = "other"; }}};
  for (const auto& [difference, change] : changes) {
    spec_ = spec;
    change();
    const JobEnd end = Run({});
    EXPECT_THAT(Said(end.status), HasSubstr(std::string("another feed: ") + difference));
    EXPECT_FALSE(end.started);
    EXPECT_THAT(journal_.Take({"start", "save", "run", "drop"}), IsEmpty());
    EXPECT_EQ(state_.record, record);
  }
}

const FakeSource::Script kNeverCreates = [](EventWriter&, const std::stop_token&) {
  return Status(Fault(Retry::kWithBackoff));
};

TEST_F(Job, AFeedThatWasNeverCreatedIsCleanedUpAndNotRetried) {
  const JobEnd end = Run({kNeverCreates});
  EXPECT_FALSE(end.status);
  EXPECT_FALSE(end.started);
  EXPECT_THAT(journal_.Take({"run", "drop", "forget"}), ElementsAre("run", "drop", "forget"));
}

TEST_F(Job, KeepsTheRecordWhileItsSlotMayExist) {
  journal_.FailAt("drop");
  EXPECT_THAT(Said(Run({kNeverCreates}).status), HasSubstr("connection lost"));
  EXPECT_TRUE(state_.record);
}

TEST_F(Job, AFinishedFeedGivesUpItsSlotAndDoesNotRunAgain) {
  for (const Texts& steps : {Texts{"run", "drop"}, Texts{"drop"}}) {
    Must(Run({Reach(20, {})}).status);
    EXPECT_EQ(journal_.Take({"run", "drop", "forget"}), steps);
    EXPECT_TRUE(state_.record.value().finished);
  }
}

TEST_F(Job, AFeedWithoutStateIsDroppedAndNotRetried) {
  spec_.resumable = false;
  EXPECT_THAT(Said(Run({Reach(20, Fault(Retry::kWithBackoff))}).status),
              HasSubstr("without a gap"));
  EXPECT_THAT(journal_.Take({"run", "drop"}), ElementsAre("run", "drop"));
}

TEST_F(Job, DropRemovesTheSlotFirstAndOnlyInItsOwnDatabase) {
  LeaveAFeedAt20();
  const JobRecord record = state_.record.value();
  database_ = "other";
  EXPECT_THAT(Said(DropJob(record, spec_.make_source, state_, {})), HasSubstr("its source"));
  database_ = "shop";
  Must(DropJob(record, spec_.make_source, state_, {}));
  EXPECT_THAT(journal_.Take({"drop", "forget"}), ElementsAre("drop", "forget"));
}

}  // namespace
}  // namespace tidemark
