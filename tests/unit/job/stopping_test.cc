// Starts, pauses, alters, cancels and stops real feeds at random moments. The sanitizers judge it.

#include <atomic>
#include <random>
#include <thread>

#include <fmt/format.h>

#include "base/text.h"
#include "job/scheduler.h"
#include "source/registry.h"
#include "store/store.h"
#include "support/fakes.h"
#include "support/test_store.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr int kActions = 1000;
constexpr int kKeys = 1500;

// A sink that holds memory, and that may stall or fail. It passes all else to a real one.
class MoodySink final : public Sink {
 public:
  MoodySink(std::unique_ptr<Sink> sink, Monitor& memory, const std::atomic<bool>& is_calm,
            unsigned seed)
      : sink_(std::move(sink)), memory_(memory), is_calm_(is_calm), dice_(seed) {}

  std::string Destination() const override { return sink_->Destination(); }
  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    return sink_->Start(run, stop);
  }
  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    memory_.Resize(batch.bytes.size());
    TM_TRY(Misbehave(stop));
    return sink_->Emit(std::move(batch), stop);
  }
  Status Flush(const std::stop_token& stop) override {
    TM_TRY(Misbehave(stop));
    return sink_->Flush(stop);
  }
  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message,
                      const std::stop_token& stop) override {
    return sink_->EmitResolved(resolved, message, stop);
  }
  void SetLowerBound(Timestamp bound) override { sink_->SetLowerBound(bound); }

 private:
  Status Misbehave(const std::stop_token& stop) {
    const unsigned roll = is_calm_ ? 100 : dice_() % 100;
    if (roll < 2)
      return Error{"a fault", "", roll == 0 ? Retry::kAfterRemedy : Retry::kWithBackoff};
    return roll < 5 ? Sleep(1ms * (dice_() % 400), stop) : Status();
  }

  const std::unique_ptr<Sink> sink_;
  Reservation memory_;
  const std::atomic<bool>& is_calm_;
  std::minstd_rand dice_;
};

class Stopping : public testing::Test {
 protected:
  Stopping() {
    store_.Sql(fmt::format(R"(
        CREATE TABLE t (k int PRIMARY KEY, v int, pad text);
        CREATE TABLE u (k int PRIMARY KEY);
        INSERT INTO t SELECT i, 0, repeat('p', 600) FROM generate_series(1, {}) i;
        INSERT INTO u VALUES (1))",
                           kKeys));
    Restart();
  }

  void Restart() {
    scheduler_.reset();
    ExpectNothingHeld();
    scheduler_.emplace(directory_ / "jobs", "", *database_, budgets_,
                       std::bind_front(&Stopping::Specify, this), std::stop_token());
    Must(scheduler_->Load());
    Must(scheduler_->Start());
  }

  void ExpectNothingHeld() {
    EXPECT_EQ(budgets_.memory().used_bytes(), 0);
    EXPECT_EQ(budgets_.disk().used_bytes(), 0);
    std::error_code missing;
    EXPECT_TRUE(std::filesystem::is_empty(directory_ / "spill", missing) || missing);
  }

  Result<JobSpec> Specify(CreateChangefeed statement) {
    SinkChoice sink = Must(ChooseSink(statement.sink_uri));
    sink.open = [this, open = sink.open](
                    const Uri& uri, const SinkContext& context,
                    const std::stop_token& stop) -> Result<std::unique_ptr<Sink>> {
      TM_ASSIGN(auto real, open(uri, context, stop));
      return std::make_unique<MoodySink>(std::move(real), *context.spill.memory, is_calm_,
                                         seed_ + ++sinks_);
    };
    return JobSpec::Of(std::move(statement), std::move(sink), kStoreTraits, JobKind::kServed);
  }

  std::vector<int64_t> Live() {
    std::vector<int64_t> ids;
    for (const JobView& job : Must(scheduler_->List())) {
      if (!job.record->has_ended()) ids.push_back(job.id);
    }
    return ids;
  }

  // Another client may have come first, so a refusal is no fault.
  void Act(std::minstd_rand& dice) {
    (void)Sleep(1us * (dice() % (dice() % 20 == 0 ? 300'000 : 5000)), {});
    const std::vector<int64_t> live = Live();
    ChildStop client({});
    if (dice() % 10 == 0) client.Stop();
    const unsigned roll = dice() % 10;
    if (live.size() < 2 || (roll < 2 && live.size() < 5)) {
      const std::string uri =
          dice() % 3 == 0 ? "null://" : "file://" + directory_ / fmt::format("out/{}", ++sinks_);
      (void)scheduler_->Create(
          {{.items = {{.name = {{"t"}}}}}, uri, {{"updated"}, {"resolved", "20ms"}}},
          client.token());
      return;
    }
    const int64_t id = live[dice() % live.size()];
    if (roll < 5) {
      (void)scheduler_->Pause(id, client.token());
      const AlterChangefeed rescan{.add = {{{{"t"}}, true}}, .drop = {{{"t"}}}};
      if (roll == 4) (void)scheduler_->Alter(id, rescan, client.token());
    } else if (roll < 9) {
      (void)scheduler_->Resume(id, {});
    } else {
      (void)scheduler_->Cancel(id, client.token());
    }
  }

  // The last value of each key, in the order of the files' names.
  std::map<int, int> Replay(const std::string& path) {
    std::map<int, int> table;
    for (const auto& [name, lines] : directory_.Read()) {
      if (!(directory_ / name).starts_with(path + "/") || !name.ends_with(".ndjson")) continue;
      for (const std::string_view line : Split(Trim(lines), '\n')) {
        const auto number = [&](std::string_view label) {
          return std::stoi(std::string(line.substr(line.find(label) + label.size(), 10)));
        };
        table[number(R"("k": )")] = number(R"("v": )");
      }
    }
    return table;
  }

  // TIDEMARK_SEED gives other draws. The threads' timing varies from run to run in any case.
  const unsigned seed_ = ParseNumber<unsigned>(secure_getenv("TIDEMARK_SEED") != nullptr
                                                   ? secure_getenv("TIDEMARK_SEED")
                                                   : "")
                             .value_or(1);
  TempDir directory_;
  TestStore store_{{.recent_bytes = 256 * kKiB}};
  const std::unique_ptr<SourceDatabase> database_ = OpenSourceDatabase({.store = &*store_});
  Budgets budgets_{{kMiB, 8 * kMiB}, SpillDirectory::InState(directory_.path())};
  std::atomic<bool> is_calm_ = false;
  std::atomic<unsigned> sinks_ = 0;
  std::optional<Scheduler> scheduler_;
};

TEST_F(Stopping, AThousandRandomActionsLoseNothingAndLeaveEveryMonitorAtZero) {
  std::map<int, int> table;
  for (int key = 1; key <= kKeys; ++key) table[key] = 0;
  std::atomic<bool> has_spilled = false;
  std::jthread writer([&](const std::stop_token& stop) {
    for (std::minstd_rand dice(seed_); Sleep(10ms, stop); store_.Pass(10ms)) {
      const int first = static_cast<int>(dice() % (kKeys - 10)) + 1;
      store_.Sql(fmt::format("UPDATE t SET v = v + 1 WHERE k >= {0} AND k < {0} + 10", first));
      for (int key = first; key < first + 10; ++key) ++table[key];
      if (budgets_.disk().used_bytes() > 0) has_spilled = true;
    }
  });

  std::minstd_rand dice(seed_);
  for (int done = 0; done < kActions; Restart()) {
    const int count = 1 + static_cast<int>(dice() % 20);
    std::vector<std::jthread> clients;
    for (int client = 0; client < 2; ++client, done += count) {
      clients.emplace_back([this, count, own = std::minstd_rand(dice())]() mutable {
        for (int action = 0; action < count; ++action) Act(own);
      });
    }
  }
  writer = {};
  EXPECT_TRUE(has_spilled);

  is_calm_ = true;
  Restart();
  const Timestamp end = store_.Now();
  for (const int64_t id : Live()) {
    Must(scheduler_->Resume(id, {}));
    while (Must(scheduler_->View(id)).record->checkpoint.frontier < end) (void)Sleep(1ms, {});
    Must(scheduler_->Pause(id, {}));
    const Uri uri = Must(scheduler_->View(id)).spec->sink.uri;
    if (uri.scheme == "file") EXPECT_EQ(Replay(uri.path), table) << "job " << id;
  }
  for (const JobView& job : Must(scheduler_->List())) {
    while (!Must(scheduler_->Cancel(job.id, {}))) (void)Sleep(1ms, {});
  }
  ExpectNothingHeld();
  EXPECT_THAT(store_->timeline().Protections(), IsEmpty());
}

}  // namespace
}  // namespace tidemark
