#include <atomic>
#include <thread>

#include "job/health.h"
#include "support/job_fixture.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

const Error kDiskFull = SystemError("cannot write", ENOSPC);

class ServedJob : public JobFixture {
 protected:
  ServedJob() {
    spec_.kind = JobKind::kServed;
    spec_.statement.sink_uri = "kafka://h?sasl_password=hunter2";
    journal_.react = [this](const std::string& step, const std::stop_token&) -> Status {
      if (step == "connect" && source_is_down_) return Fault(Retry::kWithBackoff);
      if (step.starts_with("save") && disk_is_full_) return kDiskFull;
      return {};
    };
  }

  // As at the start of a server.
  void Serve(std::deque<FakeSource::Script> scripts) {
    thread_ = {};
    database_.Play(std::move(scripts));
    job_ = Must(Open());
    thread_ = std::jthread([this](const std::stop_token& stop) { job_->Serve(1, stop); });
  }

  std::string Doing() const {
    const JobView view = job_->View();
    return RunningStatus(view, HealthOf(view));
  }

  static void Await(const std::function<bool()>& condition) {
    for (const Instant deadline = MonotonicNow() + 60s; !condition(); std::this_thread::yield()) {
      if (MonotonicNow() > deadline) throw std::runtime_error("gave up waiting");
    }
  }
  void AwaitStatus(std::string_view status) {
    Await([&] { return job_->View().Status() == status; });
  }
  void AwaitFrontier(int64_t nanos) {
    Await([&] { return job_->record()->checkpoint.frontier.wall_nanos == nanos; });
  }
  void StartAt20() {
    Serve({Reach(20, std::nullopt)});
    Must(job_->AwaitCreation({}));
  }
  JobRecord Saved() { return Must(state_.Load()).value(); }

  std::atomic<bool> source_is_down_ = false;
  std::atomic<bool> disk_is_full_ = false;
  std::shared_ptr<Job> job_;
  std::jthread thread_;
};

TEST_F(ServedJob, StaysPausedThroughARestartAndResumesFromItsCheckpoint) {
  StartAt20();
  Must(job_->Pause({}));
  EXPECT_EQ(job_->View().Status(), "paused");
  EXPECT_EQ(budgets_.memory().used_bytes(), 0);
  journal_.Take();

  Serve({Reach(30, std::nullopt)});
  EXPECT_EQ(job_->View().Status(), "paused");
  Must(job_->Resume());
  AwaitFrontier(30);
  EXPECT_THAT(journal_.Take({"prepare"}), ElementsAre("prepare 20"));
}

TEST_F(ServedJob, ALastingErrorObeysOnErrorAndKeepsTheSlot) {
  for (const auto& [on_error, status] :
       {std::pair(OnError::kFail, "failed"), {OnError::kPause, "paused"}}) {
    thread_ = {};
    state_.record.reset();
    spec_.options.job.on_error = on_error;
    Serve({Reach(20, Fault(Retry::kAfterRemedy)), Reach(30, std::nullopt)});
    AwaitStatus(status);
    EXPECT_THAT(Saved().error, HasSubstr("connection lost"));
    EXPECT_THAT(Doing(), HasSubstr("still holds the slot"));
    EXPECT_THAT(journal_.Take({"run", "drop"}), ElementsAre("run"));
    Must(job_->Resume());
    AwaitFrontier(30);
    EXPECT_EQ(Saved().error, "");
    journal_.Take();
  }
}

TEST_F(ServedJob, APassingErrorIsRetriedAndShownUntilTheFeedMoves) {
  StartAt20();
  thread_ = {};
  source_is_down_ = true;
  Serve({Reach(30, std::nullopt)});
  Await([&] { return Doing().starts_with("retrying: connection lost"); });
  EXPECT_EQ(job_->View().Status(), "running");
  source_is_down_ = false;
  Await([&] { return Doing().starts_with("running"); });
  EXPECT_THAT(job_->View().activity.trouble.value().error.cause, HasSubstr("connection lost"));
}

TEST_F(ServedJob, AFullDiskPausesItUntilThereIsRoom) {
  StartAt20();
  thread_ = {};
  disk_is_full_ = true;
  Serve({Reach(30, std::nullopt)});
  AwaitStatus("paused");
  EXPECT_THAT(Doing(), HasSubstr("the disk is full"));
  disk_is_full_ = false;
  AwaitStatus("running");
  EXPECT_EQ(Saved().checkpoint.frontier, Timestamp{30});
}

TEST_F(ServedJob, ACancelOutlastsADeadSourceAndARestart) {
  StartAt20();
  source_is_down_ = true;
  EXPECT_FALSE(Must(job_->Cancel({})));
  EXPECT_EQ(job_->View().Status(), "cancel-requested");
  EXPECT_THAT(Saved().statement, HasSubstr("hunter2"));

  Serve({});
  EXPECT_THAT(Said(job_->Resume()), HasSubstr("was canceled"));
  source_is_down_ = false;
  AwaitStatus("canceled");
  EXPECT_THAT(journal_.Take({"run", "drop"}), ElementsAre("run", "drop"));
  EXPECT_THAT(Saved().statement, Not(HasSubstr("hunter2")));
}

TEST_F(ServedJob, AFullDiskRefusesAPauseAndACancel) {
  StartAt20();
  disk_is_full_ = true;
  EXPECT_THAT(Said(job_->Pause({})), HasSubstr("No space"));
  EXPECT_EQ(job_->View().Status(), "running");
  EXPECT_THAT(ErrorOf(job_->Cancel({})).cause, HasSubstr("No space"));
  EXPECT_EQ(job_->View().Status(), "running");
  disk_is_full_ = false;
  EXPECT_TRUE(Must(job_->Cancel({})));
  EXPECT_EQ(Saved().state, JobState::kCanceled);
}

TEST_F(ServedJob, AFinishedFeedKeepsItsSlotUntilItsEndIsSaved) {
  journal_.react = [this, checkpoints = 0](const std::string& step,
                                           const std::stop_token&) mutable {
    // The second is the last, as the feed closes.
    if (step == "release 20" && ++checkpoints == 2) disk_is_full_ = true;
    return step.starts_with("save") && disk_is_full_ ? Status(kDiskFull) : Status();
  };
  Serve({Reach(20, Status())});
  Await([&] { return job_->View().activity.trouble.has_value(); });
  EXPECT_THAT(journal_.Take({"drop"}), IsEmpty());
  disk_is_full_ = false;
  Await([&] { return job_->record()->released; });
  EXPECT_EQ(Saved().state, JobState::kSucceeded);
  EXPECT_THAT(Said(job_->Cancel({})), HasSubstr("has succeeded"));
}

TEST_F(ServedJob, ACreationThatACrashCutShortIsUndone) {
  Serve({});
  Await([&] { return Must(state_.Load()).has_value(); });
  EXPECT_EQ(job_->View().Status(), "pending");
  EXPECT_THAT(Said(job_->Pause({})), HasSubstr("pending"));
  const JobRecord at_crash = Saved();
  thread_ = {};
  state_.record = at_crash;
  journal_.Take();

  Serve({});
  AwaitStatus("canceled");
  EXPECT_THAT(journal_.Take({"run", "drop", "forget"}), ElementsAre("drop", "forget"));
}

TEST_F(ServedJob, APausedJobIsWarnedAndThenGivenUp) {
  spec_.options.job.retained_wal_max = 1000;
  StartAt20();
  Must(job_->Pause({}));
  job_->EnforceLimits({Retention{{20}, {{"slot", {600, 600}}, {"another", {5000, 5000}}}}});
  EXPECT_THAT(Doing(), HasSubstr("max_retained_wal is 1000"));
  EXPECT_EQ(job_->View().Status(), "paused");
  job_->EnforceLimits({Retention{{20}, {{"slot", {1000, 1000}}}}});
  AwaitStatus("canceled");
  EXPECT_THAT(Saved().error, HasSubstr("given up"));
}

}  // namespace
}  // namespace tidemark
