#pragma once

#include <deque>

#include "job/job.h"
#include "source/registry.h"
#include "support/fakes.h"
#include "support/results.h"

namespace tidemark {

class FakeState final : public StateStore {
 public:
  explicit FakeState(Journal& journal) : journal_(journal) {}

  Result<std::optional<JobRecord>> Load() override {
    const std::lock_guard lock(mutex_);
    return record;
  }
  Status Save(const JobRecord& next) override {
    TM_TRY(journal_.Note("save epoch " + std::to_string(next.epoch) + " at " +
                         Short(next.checkpoint.frontier)));
    const std::lock_guard lock(mutex_);
    record = next;
    return {};
  }
  Status Remove() override {
    const std::lock_guard lock(mutex_);
    record.reset();
    return journal_.Note("forget");
  }

  std::optional<JobRecord> record;  // Use Load while a job runs on another thread.

 private:
  Journal& journal_;
  std::mutex mutex_;
};

class FakeDatabase final : public SourceDatabase {
 public:
  explicit FakeDatabase(Journal& journal) : SourceDatabase(kPostgresTraits), journal_(journal) {}

  // Each attempt plays the next script. One attempt too many waits for its stop.
  void Play(std::deque<FakeSource::Script> scripts) {
    const std::lock_guard lock(mutex_);
    scripts_ = std::move(scripts);
  }

  std::string HoldOf(const SourceRequest& /*request*/) const override { return "slot"; }
  std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& /*stop*/) override {
    return nullptr;
  }

  std::unique_ptr<Source> MakeSource(const SourceRequest& /*request*/) override {
    const auto play = [this](EventWriter& out, const std::stop_token& stop) {
      std::unique_lock lock(mutex_);
      FakeSource::Script script;
      if (!scripts_.empty()) {
        script = scripts_.front();
        scripts_.pop_front();
      }
      lock.unlock();
      return script ? script(out, stop) : AwaitStop(stop);
    };
    return std::make_unique<FakeSource>(journal_, play, database);
  }

  std::string database = "shop";

 private:
  Journal& journal_;
  std::mutex mutex_;
  std::deque<FakeSource::Script> scripts_;
};

inline Error Fault(Retry retry) { return {"connection lost, try again", "", retry}; }

// A source that creates the feed if it is new, resolves up to `frontier`, and ends with `end`, or
// else waits for its stop.
inline FakeSource::Script Reach(int64_t frontier, const std::optional<Status>& end) {
  return [=](EventWriter& out, const std::stop_token& stop) -> Status {
    TM_TRY(out.Push({.progress = {.resolved = {{kEverything, {frontier}}}, .start = {10}}}, stop));
    return end ? *end : AwaitStop(stop);
  };
}

class JobFixture : public testing::Test {
 protected:
  Result<std::shared_ptr<Job>> Open() {
    return Job::Open(spec_, Must(state_.Load()), state_, database_, budgets_);
  }

  Journal journal_;
  FakeState state_{journal_};
  FakeDatabase database_{journal_};
  Budgets budgets_{{}, SpillDirectory::Temporary()};
  JobSpec spec_{
      .statement = {.targets = {.items = {{.name = {{"orders"}}}, {.name = {{"items"}}}}}},
      .sink = {.uri = {.path = "/out"},
               .open = [this](const Uri& uri, auto&&...) -> Result<std::unique_ptr<Sink>> {
                 return std::make_unique<FakeSink>(journal_, uri.path);
               }},
      .source = kPostgresTraits,
      .options = {.feed = {.checkpoint_interval = std::chrono::hours(1)}}};
};

}  // namespace tidemark
