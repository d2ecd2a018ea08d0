#include <fmt/core.h>

#include <functional>
#include <random>

#include "base/text.h"
#include "feed/span_frontier.h"
#include "source/poller/poller.h"
#include "source/poller/table_scans.h"
#include "support/test_store.h"

namespace tidemark::poller {
namespace {

using namespace std::chrono_literals;

using Cells = std::map<std::string, std::string>;                 // By column.
using Changes = std::map<std::string, std::vector<std::string>>;  // By key, in order.

std::string Show(const Cells& cells) {
  std::string text;
  for (const auto& [column, value] : cells) text += fmt::format("{}={} ", column, value);
  return text;
}

std::string Show(const TableVersion* table, std::span<const Cell> cells) {
  Cells named;
  for (size_t at = 0; at < cells.size(); ++at) {
    named[table->columns[at].name] = cells[at].is_null() ? "NULL" : cells[at].text;
  }
  return Show(named);
}

// Stands for the rest of a feed of the table t, with `diff`.
class Consumer final : public EventWriter {
 public:
  Consumer(TestStore& store, bool scans) : store_(store), start_(store.Now()) {
    if (!scans) spans_.Forward({KeysAndScans(), start_});
    Must(store->timeline().Protect("feed", start_));
    state_ = Roster{{{store->catalog().Named("t", start_)->id, {"t"}}}}.ToState();
  }

  Status Push(Event event, const std::stop_token& /*stop*/) override {
    const std::lock_guard lock(mutex_);
    if (events_left_-- <= 0) return Error{"crash"};
    largest_event = std::max(largest_event, event.rows.size_bytes());
    RowReader reader;
    for (size_t offset = 0; const Row* row = reader.Next(event.rows, offset);) Take(*row);
    for (const ResolvedSpan& resolved : event.progress.resolved) spans_.Forward(resolved);
    ApplyChanges(event.progress.state, state_);
    return {};
  }

  // Starts from the checkpoint, and crashes after `events`.
  Status Poll(size_t piece_bytes, int events = INT32_MAX) {
    events_left_ = events;
    const Checkpoint from{start_, spans_.Frontier(), spans_.Ahead()};
    const auto hold = Must(store_->timeline().HoldAt(NeededBy(from), {}));
    Must(store_->timeline().Protect("feed", hold.timestamp()));
    Watchlist list(store_->catalog(), {.items = {{.name = {{"t"}}}}}, options,
                   Must(Roster::Read(state_)), hold.timestamp());
    ScanProgress progress;
    TableStatus status;
    Poller poller(*store_, list, from,
                  {.piece_bytes = piece_bytes, .first_scan_time = first_scan_time}, progress,
                  *this);
    if (poller.position().is_zero()) TM_TRY(poller.Scan(start_, {}));
    TM_TRY(poller.Poll(store_.Now(), {}));
    TableScans scans({*store_, list, poller, *this, progress, status, nullptr, piece_bytes});
    while (scans.is_active()) {
      between_pieces();
      TM_TRY(scans.SendPiece(store::kLatest, {}));
    }
    return poller.Poll(store_.Now(), {});
  }

  Timestamp frontier() const { return spans_.Frontier(); }

  SourceOptions options{.schema_policy = SchemaPolicy::kNoBackfill,
                        .needs = {.old_rows = OldRows::kWhole}};
  Duration first_scan_time = kForever;
  std::function<void()> between_pieces = [] {};
  Changes changes;  // First deliveries.
  int truncates = 0;
  size_t repeats = 0;
  size_t largest_event = 0;

 private:
  void Take(const Row& row) {
    EXPECT_GT(row.timestamp, spans_.Frontier());
    truncates += row.operation == Operation::kTruncate ? 1 : 0;
    if (IsNotice(row.operation)) return;
    const std::string key(row.cells[0].text);
    const std::string change = fmt::format(
        "{} <- {}", row.operation == Operation::kDelete ? "" : Show(row.table, row.cells),
        Show(row.before_table, row.before));
    const auto [earlier, is_new] = seen_[key].emplace(row.timestamp, change);
    EXPECT_EQ(earlier->second, change) << "a repeat differs";
    repeats += is_new ? 0 : 1;
    if (!is_new) return;
    EXPECT_EQ(std::next(earlier), seen_[key].end()) << "out of order";
    changes[key].push_back(change);
  }

  TestStore& store_;
  const Timestamp start_;
  std::mutex mutex_;
  SpanFrontier spans_{KeysAndScans()};
  SourceState state_;
  int events_left_ = 0;
  std::map<std::string, std::map<Timestamp, std::string>> seen_;
};

// The table as a map, and the feed that it should have.
class Model {
 public:
  explicit Model(unsigned seed) : dice_(seed) {}

  int Roll(int count) { return static_cast<int>(dice_() % count); }

  // Makes up a transaction, and applies it.
  std::string Transact() {
    const std::map<int, Cells> before = rows_;
    std::set<int> touched;
    std::string script;
    for (int left = Roll(6); left >= 0; --left) script += Roll(25) == 0 ? Alter() : Write(touched);
    for (const int key : touched) {
      if (!before.contains(key) && !rows_.contains(key)) continue;
      changes[std::to_string(key)].push_back(
          fmt::format("{} <- {}", rows_.contains(key) ? Show(rows_[key]) : "",
                      before.contains(key) ? Show(before.at(key)) : ""));
    }
    return script;
  }

  void StartWithScan() {
    changes.clear();
    for (const auto& [key, cells] : rows_) changes[std::to_string(key)] = {Show(cells) + " <- "};
  }

  Changes changes;

 private:
  std::string AnyColumn() {
    return std::next(defaults_.begin(), Roll(std::ssize(defaults_)))->first;
  }

  std::string Write(std::set<int>& touched) {
    const int key = Roll(2) == 0 ? Roll(3) : Roll(40);  // Some are hot.
    touched.insert(key);
    if (Roll(4) == 0) {
      rows_.erase(key);
      return fmt::format("DELETE FROM t WHERE k = {};", key);
    }
    const std::string column = AnyColumn();
    const std::string value = Roll(8) == 0 ? "NULL" : std::to_string(Roll(1000));
    Cells& cells = rows_.try_emplace(key, defaults_).first->second;
    cells["k"] = std::to_string(key);
    cells[column] = value;
    return fmt::format("UPSERT INTO t (k, {}) VALUES ({}, {});", column, key, value);
  }

  std::string Alter() {
    const std::string old_name = AnyColumn();
    const std::string name = fmt::format("c{}", ++names_);
    const std::string value = Roll(2) == 0 ? "NULL" : std::to_string(names_);
    const int kind = Roll(defaults_.size() > 1 ? 3 : 2);
    const auto apply = [&](Cells& cells) {
      if (kind != 2) cells[name] = kind == 0 ? value : cells[old_name];
      if (kind != 0) cells.erase(old_name);
    };
    apply(defaults_);
    for (auto& [key, cells] : rows_) apply(cells);
    if (kind == 1) return fmt::format("ALTER TABLE t RENAME {} TO {};", old_name, name);
    if (kind == 2) return fmt::format("ALTER TABLE t DROP {};", old_name);
    return fmt::format("ALTER TABLE t ADD {} int DEFAULT {} {};", name, value,
                       Roll(2) == 0 ? "" : fmt::format("CREATE FAMILY f{}", Roll(3)));
  }

  std::mt19937 dice_;
  Cells defaults_{{"a", "NULL"}};
  std::map<int, Cells> rows_;
  int names_ = 0;
};

void FollowModel(unsigned seed, size_t recent_bytes) {
  Model model(seed);
  TestStore store({.retention = 1s, .range_bytes = 600, .recent_bytes = recent_bytes});
  store.Sql("CREATE TABLE t (k int PRIMARY KEY, a int); CREATE TABLE other (k int PRIMARY KEY)");
  for (int step = 0; step < 20; ++step) store.Sql(model.Transact());
  Consumer consumer(store, true);
  model.StartWithScan();
  for (int step = 0; step < 250; ++step) {
    const int roll = model.Roll(100);
    const size_t piece_bytes = model.Roll(2) == 0 ? 150 : kMiB;
    store.Pass(100ms);
    if (roll < 68) {
      store.Sql(model.Transact() + fmt::format("UPSERT INTO other VALUES ({})", roll));
    } else if (roll < 73) {
      Must(consumer.Poll(piece_bytes));
      ASSERT_EQ(consumer.changes, model.changes) << "at step " << step;
    } else if (roll < 83) {
      (void)consumer.Poll(piece_bytes, model.Roll(12));
    } else if (roll < 86) {
      store.Sql(fmt::format("ALTER TABLE t SPLIT AT VALUES ({})", model.Roll(40)));
    } else if (roll < 93) {
      Must(store->Maintain({}));
    } else if (roll < 97) {
      Must(store->engine().Flush());
    } else if (roll < 99) {
      Must(store->engine().Compact());
    } else {
      store.Reopen();
    }
  }
  Must(consumer.Poll(kMiB));
  EXPECT_EQ(consumer.changes, model.changes);
}

// With no list every poll is an export, and with a short one the paths take turns.
TEST(Poller, BothPathsGiveTheRowsOfAModel) {
  for (unsigned seed = 1; seed <= 8 && !HasFailure(); ++seed) {
    for (const size_t recent_bytes : {size_t{0}, 2 * kKiB, kMiB}) {
      SCOPED_TRACE(fmt::format("seed {}, with a list of {} bytes", seed, recent_bytes));
      FollowModel(seed, recent_bytes);
    }
  }
}

class Polls : public testing::Test {
 protected:
  Polls() { store_.Sql("CREATE TABLE t (k int PRIMARY KEY, v text)"); }

  void Fill(int rows) {
    store_.Sql(fmt::format("UPSERT INTO t SELECT i, repeat('v', 100) FROM generate_series(1, {}) i",
                           rows));
  }

  TestStore store_;
};

TEST_F(Polls, ALivePollDoesNotReadRocksDb) {
  Consumer consumer(store_, false);
  Fill(3);
  store::Batch batch(store_->engine());
  batch.DeleteSpan({"", "\xFF"});
  Must(batch.Write(false));
  Must(consumer.Poll(kMiB));
  EXPECT_EQ(consumer.changes.size(), 3);
}

TEST_F(Polls, AWideWindowAndAHotRowBothGoInPieces) {
  Consumer consumer(store_, false);
  Fill(200);
  for (int version = 0; version < 200; ++version) Fill(1);
  store_.Reopen();
  Must(consumer.Poll(2 * kKiB));
  EXPECT_EQ(consumer.changes.size(), 200);
  EXPECT_EQ(consumer.changes["1"].size(), 201);
  EXPECT_LT(consumer.largest_event, 6 * kKiB);
}

TEST_F(Polls, AResumedScanOrExportDoesNotRedoItsFinishedSpans) {
  for (const bool scans : {true, false}) {
    if (scans) Fill(200);
    Consumer consumer(store_, scans);
    if (!scans) Fill(200);
    store_.Reopen();
    EXPECT_FALSE(consumer.Poll(2 * kKiB, 5));
    EXPECT_THAT(consumer.changes.size(), testing::AllOf(testing::Gt(20), testing::Lt(180)));
    Must(consumer.Poll(2 * kKiB));
    EXPECT_EQ(consumer.changes.size(), 200);
    EXPECT_EQ(consumer.repeats, 0);
  }
}

TEST_F(Polls, AResumedBackfillRepeatsNeitherItsPiecesNorTheTruncateBeforeIt) {
  Fill(200);
  Consumer consumer(store_, false);
  consumer.options.schema_policy = SchemaPolicy::kBackfill;
  store_.Sql("TRUNCATE t; ALTER TABLE t ADD a int DEFAULT 1; INSERT INTO t VALUES (0)");
  Fill(200);
  store_.Sql(
      "ALTER TABLE t ADD b int DEFAULT 2; DELETE FROM t WHERE k = 1; UPDATE t SET a = 3 WHERE k = "
      "2");
  int attempts = 1;
  for (; !consumer.Poll(2 * kKiB, 4); ++attempts) ASSERT_LT(attempts, 100);
  EXPECT_GT(attempts, 4);
  EXPECT_EQ(consumer.truncates, 1);
  EXPECT_EQ(consumer.repeats, 0);
  EXPECT_THAT(consumer.changes["0"],
              testing::ElementsAre("a=1 k=0 v=NULL  <- ", "a=1 b=2 k=0 v=NULL  <- "));
  EXPECT_THAT(consumer.changes["1"].back(), testing::StartsWith(" <- a=1"));
  EXPECT_THAT(consumer.changes["2"].back(), testing::ContainsRegex("a=3 b=2 .* <- a=1"));
  EXPECT_EQ(consumer.changes["200"].size(), 2);
}

TEST_F(Polls, ChangesPassALongScanAndResolvedTimestampsWaitForIt) {
  for (const bool is_first : {true, false}) {
    Fill(200);
    Consumer consumer(store_, is_first);
    consumer.options.schema_policy = SchemaPolicy::kBackfill;
    consumer.first_scan_time = {};
    if (!is_first) store_.Sql("ALTER TABLE t ADD a int DEFAULT 1");
    const Timestamp begun = store_.Now();
    int pieces = 0;
    consumer.between_pieces = [&] {
      EXPECT_LT(consumer.frontier(), begun);
      EXPECT_EQ(consumer.changes["1000"].size(), pieces);
      store_.Sql(fmt::format("UPSERT INTO t (k, v) VALUES (1000, '{}')", ++pieces));
    };
    store_.Sql("DELETE FROM t WHERE k = 200");
    Must(consumer.Poll(2 * kKiB));
    EXPECT_GT(pieces, 4);
    EXPECT_GT(consumer.frontier(), begun);
    EXPECT_EQ(consumer.changes["199"].size(), 1);
    EXPECT_THAT(consumer.changes["200"], testing::ElementsAre(testing::StartsWith(" <- ")));
    store_.Sql("DELETE FROM t");
  }
}

TEST_F(Polls, ATruncateOrADropThatIsToFailStopsItOnceAllBeforeIsResolved) {
  for (const auto& [statement, said] :
       {std::pair{"TRUNCATE t", "truncated"}, {"DROP TABLE t", "dropped"}}) {
    Consumer consumer(store_, false);
    consumer.options.on_truncate = consumer.options.on_drop = OnRemoval::kFail;
    const uint32_t id = store_->catalog().Named("t", store::kLatest)->id;
    Fill(2);
    const Timestamp before = store_.Now();
    store_.Sql(statement);
    EXPECT_THAT(Said(consumer.Poll(kMiB)), HasSubstr(said));
    EXPECT_EQ(consumer.changes.size(), 2);
    EXPECT_EQ(consumer.frontier().Next(), store_->catalog().After(id, before)->valid_from);
  }
}

}  // namespace
}  // namespace tidemark::poller
