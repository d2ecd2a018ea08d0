// Measures feeds from the embedded store: catching up, one live poll, and doing nothing.

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <random>

#include "base/text.h"
#include "server/session.h"
#include "sink/registry.h"
#include "source/poller/poller.h"
#include "sql/parser.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

constexpr int64_t kCatchUpRows = 3'000'000;
constexpr int64_t kSmallTableRows = 100'000;
constexpr int64_t kLargeTableRows = 10'000'000;
constexpr int kChanges = 100;

// The rows of bench/workloads.py.
constexpr std::string_view kWideTable = R"(
    CREATE TABLE wide (
        id bigint PRIMARY KEY, customer int, quantity int, price numeric(12, 2), weight float8,
        paid bool, placed timestamptz, token uuid, status text, note text))";
constexpr std::string_view kWideRows = R"(
    INSERT INTO wide
    SELECT i, i % 100000, i % 50, i / 100.0, i / 7.0, i % 2 = 0, now(), md5(i::text)::uuid,
           'status-' || i % 5, repeat(md5(i::text), 3))";

template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().cause);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

void Expect(int64_t got, int64_t wanted) {
  if (got != wanted) throw std::runtime_error(fmt::format("got {} of {} rows", got, wanted));
}

double SecondsOf(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) / 1e9;
}

double Time(clockid_t clock, const std::function<void()>& work) {
  const double start = SecondsOf(clock);
  work();
  return SecondsOf(clock) - start;
}

double Median(std::vector<double> samples) {
  std::ranges::sort(samples);
  return samples[samples.size() / 2];
}

bool Judge(bool met, std::string_view target) {
  fmt::print("  the target of {} is {}\n", target, met ? "met" : "MISSED");
  return met;
}

// Times the polls of one table, from now on.
class LivePolls final : public EventWriter {
 public:
  LivePolls(store::Store& store, const std::string& table)
      : timeline_(store.timeline()),
        start_(timeline_.HoldNow()),
        list_(store.catalog(), {}, {},
              {{{store.catalog().Named(table, store::kLatest)->id, {table}}}}, start_.timestamp()),
        poller_(store, list_, {start_.timestamp(), start_.timestamp()}, {}, progress_, *this) {}

  void Measure() {
    seconds_.push_back(
        Time(CLOCK_THREAD_CPUTIME_ID, [&] { Must(poller_.Poll(timeline_.HighWater(), {})); }));
    Expect(std::exchange(rows_, 0), kChanges);
  }

  // The mean of the medians for going first and for going second.
  double Micros() const {
    std::array<std::vector<double>, 2> by_turn;
    for (size_t round = 0; round < seconds_.size(); ++round)
      by_turn[round % 2].push_back(seconds_[round]);
    return 1e6 * (Median(by_turn[0]) + Median(by_turn[1])) / 2;
  }

  Status Push(Event event, const std::stop_token& /*stop*/) override {
    for (size_t offset = 0; reader_.Next(event.rows, offset) != nullptr;) ++rows_;
    return {};
  }

 private:
  store::Timeline& timeline_;
  const store::Timeline::Hold start_;
  poller::Watchlist list_;
  ScanProgress progress_;
  poller::Poller poller_;
  RowReader reader_;
  int64_t rows_ = 0;
  std::vector<double> seconds_;
};

class Bench {
 public:
  Bench() { Reopen(); }
  ~Bench() {
    instance_.reset();
    std::error_code ignored;
    std::filesystem::remove_all(state_, ignored);
  }

  bool CatchUp() {
    Sql(kWideTable);
    const Timestamp start = Now();
    Load(kWideRows, kCatchUpRows, 1000);
    const CreateChangefeed feed = Must(ParseCreateChangefeed(
        fmt::format("CREATE CHANGEFEED FOR wide WITH updated, cursor='{}', end_time='{}'",
                    start.ToString(), Now().ToString())));
    Reopen();  // So that the list of recent writes is empty.

    int64_t rows = 0;
    const auto count = [&](auto&&...) {
      ++rows;
      return Status();
    };
    Must(instance_->Stream(feed, ChooseReader({count}), nullptr, {}).status);
    Expect(rows, kCatchUpRows);
    std::vector<double> ours;
    std::vector<double> bare;
    for (int round = 0; round < 5; ++round) {
      bare.push_back(kCatchUpRows / 1e6 / Time(CLOCK_MONOTONIC, [&] { Iterate({start, Now()}); }));
      ours.push_back(
          kCatchUpRows / 1e6 / Time(CLOCK_MONOTONIC, [&] {
            Must(instance_->Stream(feed, Must(ChooseSink("null://")), nullptr, {}).status);
          }));
    }
    fmt::print(
        "catch-up to null://: {:.2f}M rows/s ({:.2f} to {:.2f}), {:.2f} times the {:.2f}M of one "
        "bare iterator\n",
        Median(ours), std::ranges::min(ours), std::ranges::max(ours), Median(ours) / Median(bare),
        Median(bare));
    return Judge(Median(ours) >= 1 && Median(ours) >= Median(bare) / 2,
                 "1M rows/s, and half the iterator's rate,");
  }

  // An update of the large table reads cold blocks, which empties the processor's caches. So both
  // tables are updated in each round, and their polls take turns at going first.
  bool Poll() {
    LoadNotes("small", kSmallTableRows);
    LoadNotes("large", kLargeTableRows);
    std::array<LivePolls, 2> feeds{{{store(), "small"}, {store(), "large"}}};
    std::mt19937_64 dice(1);  // NOLINT(bugprone-random-generator-seed): runs must compare.
    for (size_t round = 0; round < 400; ++round) {
      ChangeNotes("small", kSmallTableRows, dice);
      ChangeNotes("large", kLargeTableRows, dice);
      for (const size_t turn : {round, round + 1}) feeds[turn % 2].Measure();
    }
    const double small = feeds[0].Micros();
    const double large = feeds[1].Micros();
    fmt::print(
        "a poll for {} changes: {:.1f} us of CPU at {} rows, {:.1f} us at {}, which is {:.2f} "
        "times\n",
        kChanges, small, kSmallTableRows, large, kLargeTableRows, large / small);
    return Judge(large <= 2 * small, "2 times");
  }

  bool Idle() {
    constexpr auto kTime = 20s;
    Must(instance_->jobs().Create(
        Must(ParseCreateChangefeed("CREATE CHANGEFEED FOR large INTO 'nodelocal://1/idle' WITH "
                                   "resolved='1s', initial_scan='no'")),
        {}));
    Reopen();
    Settle();
    const double percent =
        100 * Time(CLOCK_PROCESS_CPUTIME_ID, [&] { std::this_thread::sleep_for(kTime); }) /
        kTime.count();
    fmt::print("the whole process, with one idle feed into files: {:.2f}% of a core\n", percent);
    return Judge(percent < 1, "1%");
  }

 private:
  store::Store& store() { return *instance_->store(); }
  Timestamp Now() { return store().timeline().HighWater(); }

  void Reopen() {
    instance_.reset();
    instance_ = Must(server::Instance::Open({state_}, {}));
  }

  void Sql(std::string_view text) {
    server::Discard client;
    const auto statements = Must(sql::ParseScript(text));
    Must(server::Session(*instance_).Execute({.statement = statements.at(0), .client = client}));
  }

  void Load(std::string_view insert, int64_t rows, int64_t rows_per_transaction) {
    fmt::print(stderr, "loading {} rows\n", rows);
    for (int64_t done = 0; done < rows; done += rows_per_transaction) {
      Sql(fmt::format("{} FROM generate_series({}, {}) i", insert, done + 1,
                      done + rows_per_transaction));
    }
    Settle();
  }

  // Lets the compactions and the splits that a load has started come to an end.
  static void Settle() {
    for (int tries = 0; tries < 60; ++tries) {
      if (Time(CLOCK_PROCESS_CPUTIME_ID, [] { std::this_thread::sleep_for(1500ms); }) < 0.1) return;
    }
  }

  void Iterate(store::Window window) {
    const Span span = store().catalog().Named("wide", store::kLatest)->span();
    store::Cursor cursor(store().engine(), span, window);
    int64_t rows = 0;
    for (cursor.Seek(span.start); cursor.valid(); cursor.Next()) ++rows;
    Expect(rows, kCatchUpRows);
  }

  void LoadNotes(std::string_view table, int64_t rows) {
    Sql(fmt::format("CREATE TABLE {} (id bigint PRIMARY KEY, note text)", table));
    Load(fmt::format("INSERT INTO {} SELECT i, lpad(md5(i::text), 100)", table), rows, 10'000);
  }

  // One row in each hundredth of the table.
  void ChangeNotes(std::string_view table, int64_t rows, std::mt19937_64& dice) {
    std::vector<std::string> keys;
    for (int64_t part = 0; part < kChanges; ++part) {
      keys.push_back(std::to_string(1 + part * (rows / kChanges) + dice() % (rows / kChanges)));
    }
    Sql(fmt::format("UPDATE {} SET note = lpad(md5(note), 100) WHERE id IN ({})", table,
                    Join(keys, ",")));
  }

  const std::string state_ =
      std::filesystem::temp_directory_path() / ("tidemark-bench-" + RandomHex(8));
  std::unique_ptr<server::Instance> instance_;
};

}  // namespace
}  // namespace tidemark

int main() {
  try {
    tidemark::Bench bench;
    const std::array met{bench.CatchUp(), bench.Poll(), bench.Idle()};
    return std::ranges::count(met, false) == 0 ? 0 : 1;
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}
