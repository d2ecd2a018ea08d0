#include "support/job_fixture.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

class ForegroundJob : public JobFixture {
 protected:
  // Each attempt plays the next script.
  JobEnd Run(std::deque<FakeSource::Script> scripts) {
    database_.Play(std::move(scripts));
    const auto job = Open();
    return job ? (*job)->RunToEnd(nullptr, stop_.get_token()) : JobEnd{job.error()};
  }

  void LeaveAFeedAt20() {
    ASSERT_TRUE(Run({Reach(20, Stopped())}).started);
    journal_.Take();
  }

  std::stop_source stop_;
};

TEST_F(ForegroundJob, SavesAHigherEpochBeforeEachAttemptAndResumesFromTheCheckpoint) {
  const JobEnd end = Run({Reach(20, Fault(Retry::kWithBackoff)), Reach(30, Stopped())});
  EXPECT_TRUE(ErrorOf(end.status).stopped());
  EXPECT_THAT(journal_.Take({"prepare", "start", "save", "run", "drop"}),
              (testing::ElementsAreArray({"prepare 0", "start epoch 1", "save epoch 1 at 0", "run",
                                          "save epoch 1 at 20", "prepare 20", "start epoch 2",
                                          "save epoch 2 at 20", "run", "save epoch 2 at 30"})));
}

TEST_F(ForegroundJob, ALaterProcessKeepsTheIdAndRaisesTheEpoch) {
  LeaveAFeedAt20();
  const std::string id = state_.record.value().feed_id;
  std::swap(spec_.statement.targets.items[0], spec_.statement.targets.items[1]);
  spec_.options.feed.resolved = 5s;
  EXPECT_TRUE(Run({Reach(30, Stopped())}).started);
  EXPECT_THAT(journal_.Take({"prepare", "start"}), ElementsAre("prepare 20", "start epoch 2"));
  EXPECT_EQ(state_.record.value().feed_id, id);
}

TEST_F(ForegroundJob, TheSourceDoesNotRunIfTheRecordCannotBeSaved) {
  journal_.FailAt("save epoch 1 at 0");
  EXPECT_FALSE(Run({Reach(20, Status())}).started);
  EXPECT_THAT(journal_.Take({"run"}), IsEmpty());
}

TEST_F(ForegroundJob, ARetryIgnoresACheckpointThatWasNotSaved) {
  LeaveAFeedAt20();
  journal_.react = [](const std::string& step, const std::stop_token&) {
    return step == "save epoch 2 at 30" ? Status(Fault(Retry::kWithBackoff)) : Status();
  };
  EXPECT_TRUE(ErrorOf(Run({Reach(30, Status()), Reach(40, Stopped())}).status).stopped());
  EXPECT_THAT(journal_.Take({"prepare", "release"}),
              ElementsAre("prepare 20", "prepare 20", "release 40"));
}

TEST_F(ForegroundJob, OtherErrorsEndItWhateverTheirTextAndLeaveItResumable) {
  for (const Retry retry : {Retry::kAfterRemedy, Retry::kNever}) {
    const JobEnd end = Run({Reach(20, Fault(retry))});
    EXPECT_EQ(ErrorOf(end.status).retry, retry);
    EXPECT_TRUE(end.started);
    EXPECT_THAT(journal_.Take({"run", "drop", "forget"}), ElementsAre("run"));
  }
}

TEST_F(ForegroundJob, AStopEndsTheRetries) {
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

TEST_F(ForegroundJob, RefusesAnotherFeedsStateAndChangesNothing) {
  LeaveAFeedAt20();
  const auto record = state_.record;
  const JobSpec spec = spec_;
  const std::pair<const char*, std::function<void()>> changes[] = {
      {"its list of tables", [&] { spec_.statement.targets.items.pop_back(); }},
      {"its list of fixed options", [&] { spec_.fixed_options["diff"] = "true"; }},
      {"its sink", [&] { spec_.sink.uri.path = "/elsewhere"; }},
      {"its source", [&] { database_.database = "other"; }}};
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

TEST_F(ForegroundJob, AFeedThatWasNeverCreatedIsCleanedUpAndNotRetried) {
  const JobEnd end = Run({kNeverCreates});
  EXPECT_FALSE(end.status);
  EXPECT_FALSE(end.started);
  EXPECT_THAT(journal_.Take({"run", "drop", "forget"}), ElementsAre("run", "drop", "forget"));
}

TEST_F(ForegroundJob, KeepsTheRecordWhileItsSlotMayExist) {
  journal_.FailAt("drop");
  EXPECT_THAT(Said(Run({kNeverCreates}).status), HasSubstr("connection lost"));
  EXPECT_TRUE(state_.record);
}

TEST_F(ForegroundJob, AFinishedFeedGivesUpItsSlotAndDoesNotRunAgain) {
  for (const Texts& steps : {Texts{"run", "drop"}, Texts{"drop"}}) {
    Must(Run({Reach(20, Status())}).status);
    EXPECT_EQ(journal_.Take({"run", "drop", "forget"}), steps);
    EXPECT_EQ(state_.record.value().state, JobState::kSucceeded);
  }
}

TEST_F(ForegroundJob, AFeedWithoutStateIsDroppedAndNotRetried) {
  spec_.kind = JobKind::kTransient;
  EXPECT_THAT(Said(Run({Reach(20, Fault(Retry::kWithBackoff))}).status),
              HasSubstr("without a gap"));
  EXPECT_THAT(journal_.Take({"run", "drop"}), ElementsAre("run", "drop"));
}

TEST_F(ForegroundJob, DropsOnlyInItsOwnDatabase) {
  LeaveAFeedAt20();
  const JobRecord record = state_.record.value();
  database_.database = "other";
  EXPECT_THAT(Said(DropAtSource(database_, record, true, false, {})), HasSubstr("its source"));
  database_.database = "shop";
  Must(DropAtSource(database_, record, true, false, {}));
  EXPECT_THAT(journal_.Take({"drop"}), ElementsAre("drop"));
}

TEST_F(ForegroundJob, ALimitThatPassesDuringTheReleaseDoesNotInterruptIt) {
  spec_.kind = JobKind::kTransient;
  spec_.options.job.history_age_max = 1h;
  const auto job = Must(Open());
  std::optional<bool> was_interrupted;
  journal_.react = [&](const std::string& step, const std::stop_token& stop) {
    if (step != "drop") return Status();
    job->EnforceLimits({Retention{{20}}});
    job->EnforceLimits({Retention{{20 + Duration(1h).count()}}});
    was_interrupted = stop.stop_requested();
    return Status();
  };
  database_.Play({Reach(20, Stopped())});
  EXPECT_THAT(Said(job->RunToEnd(nullptr, {}).status), HasSubstr("given up"));
  EXPECT_EQ(was_interrupted, false);
}

TEST_F(ForegroundJob, AFeedThatIsGivenUpFreesItsSourceAndNeverStartsOverInSilence) {
  LeaveAFeedAt20();
  spec_.options.job.history_age_max = 1h;
  const auto job = Must(Open());
  database_.Play({[&](EventWriter&, const std::stop_token& stop) {
    job->EnforceLimits({Retention{{20}}});
    job->EnforceLimits({Retention{{20 + Duration(1h).count()}}});
    return AwaitStop(stop);
  }});
  EXPECT_THAT(Said(job->RunToEnd(nullptr, {}).status), HasSubstr("given up"));
  EXPECT_THAT(journal_.Take({"run", "drop"}), ElementsAre("run", "drop"));

  const JobEnd again = Run({});
  EXPECT_THAT(Said(again.status), HasSubstr("given up"));
  EXPECT_FALSE(again.started);
  EXPECT_THAT(journal_.Take({"run"}), IsEmpty());
}

}  // namespace
}  // namespace tidemark
