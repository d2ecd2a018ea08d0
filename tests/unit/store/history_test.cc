// The clock, the collection of old versions, ranges, and the files.

#include <fmt/core.h>

#include "base/file.h"
#include "base/text.h"
#include "support/test_store.h"

namespace tidemark::store {
namespace {

using namespace std::chrono_literals;

constexpr const char* kTable = "CREATE TABLE t (k int PRIMARY KEY, v text);";

std::string AsOf(Timestamp at) {
  return fmt::format("SELECT * FROM t AS OF SYSTEM TIME '{}'", at.ToString());
}

TEST(Clock, FollowsTheWallAndCountsWhileThatStandsStill) {
  Clock clock({}, {}, [](Timestamp) { return Status(); });
  EXPECT_EQ(Must(clock.Tick({100}, {})), (Timestamp{100, 0}));
  EXPECT_EQ(Must(clock.Tick({100}, {})), (Timestamp{100, 1}));
  EXPECT_EQ(Must(clock.Tick({250}, {})), (Timestamp{250, 0}));
}

TEST(Clock, RunsAtHalfSpeedAheadOfAWallThatWasSetBack) {
  Clock clock({}, {}, [](Timestamp) { return Status(); });
  Must(clock.Tick({1000}, {}));
  EXPECT_EQ(Must(clock.Tick({400}, Instant(200ns))), Timestamp{1100});
  EXPECT_EQ(Must(clock.Tick({1900}, Instant(1700ns))), Timestamp{1900});
}

TEST(Clock, NeverPassesACeilingThatItCouldNotSave) {
  Timestamp saved;
  bool works = true;
  Clock clock({}, {}, [&](Timestamp ceiling) -> Status {
    if (!works) return Error{"the disk is full"};
    saved = ceiling;
    return {};
  });
  const Timestamp first = Must(clock.Tick({1}, {}));
  works = false;
  EXPECT_THAT(Said(clock.Tick(saved.Next(), {})), HasSubstr("the disk is full"));
  EXPECT_EQ(clock.last(), first);
  EXPECT_EQ(Must(clock.Tick(saved, {})), saved);
}

TEST(Timeline, StartsAboveWhatItResolvedWhenTheWallIsSetBack) {
  for (const auto restart : {&TestStore::Crash, &TestStore::Reopen}) {
    TestStore store;
    store.Sql(kTable);
    store.Pass(1h);
    const Timestamp resolved = store.Now();  // Far past the newest row.
    store.Pass(-24h);
    (store.*restart)();
    store.Sql("INSERT INTO t VALUES (1, 'a')");
    EXPECT_THAT(store.Sql(AsOf(resolved)), IsEmpty());
    EXPECT_GT(Timestamp::Parse(store.Sql("SELECT crdb_internal_mvcc_timestamp FROM t").at(0)),
              resolved);
  }
}

TEST(Timeline, RefusesTheFuture) {
  TestStore store;
  const Timestamp later{store.Now().wall_nanos + Duration(1min).count()};
  EXPECT_THAT(Said(store->timeline().HoldAt(later, {})), HasSubstr("in the future"));
}

class Collection : public testing::Test {
 protected:
  Collection() {
    store_.Sql(std::string(kTable) + "INSERT INTO t VALUES (1, 'old'), (2, 'gone'), (3, 'kept')");
    before_ = store_.Now();
    store_.Sql("UPDATE t SET v = 'new' WHERE k = 1; DELETE FROM t WHERE k = 2");
  }

  void CollectAfter(Duration time) {
    store_.Pass(time);
    Must(store_->Maintain({}));
  }

  TestStore store_{{.retention = 1h}};
  Timestamp before_;
};

TEST_F(Collection, WaitsForTheRetentionTime) {
  CollectAfter(59min);
  EXPECT_THAT(store_.Sql(AsOf(before_)), ElementsAre("1 old", "2 gone", "3 kept"));
  CollectAfter(20min);
  EXPECT_EQ(store_.CountVersions(), 2);
  EXPECT_THAT(store_.Sql("SELECT * FROM t"), ElementsAre("1 new", "3 kept"));
  store_.Crash();
  EXPECT_THAT(Said(store_.Try(AsOf(before_))), HasSubstr("older than the history"));
}

TEST_F(Collection, StopsAtAProtectionThroughACrash) {
  Must(store_->timeline().Protect("feed", before_));
  store_.Crash();
  CollectAfter(48h);
  Must(store_->engine().Compact());
  EXPECT_THAT(store_.Sql(AsOf(before_)), ElementsAre("1 old", "2 gone", "3 kept"));
  Must(store_->timeline().Unprotect("feed"));
  store_.Crash();
  CollectAfter(1h);
  EXPECT_EQ(store_.CountVersions(), 2);
}

TEST_F(Collection, StopsAtAnOpenTransaction) {
  TestTransaction reader(*store_);
  store_.Sql("DELETE FROM t");
  CollectAfter(48h);
  EXPECT_THAT(reader.Sql("SELECT * FROM t"), ElementsAre("1 new", "3 kept"));
}

TEST_F(Collection, ACompactionDropsHiddenVersionsAndKeepsADelete) {
  store_.Pass(2h);
  ASSERT_TRUE(Must(store_->timeline().RaiseThreshold(1h, 0s)));
  Must(store_->engine().Compact());
  EXPECT_EQ(store_.CountVersions(), 3);
  EXPECT_THAT(store_.Sql("SELECT * FROM t"), ElementsAre("1 new", "3 kept"));
}

TEST_F(Collection, RemovesWhatATruncateOrADropLeft) {
  store_.Sql("ALTER TABLE t SPLIT AT VALUES (2)");
  store_.Sql("TRUNCATE t; INSERT INTO t VALUES (9, 'after')");
  EXPECT_THAT(store_.Sql(AsOf(before_)), ElementsAre("1 old", "2 gone", "3 kept"));
  CollectAfter(2h);
  EXPECT_EQ(store_.CountVersions(), 1);
  store_.Sql("DROP TABLE t");
  CollectAfter(2h);
  store_.Reopen();
  EXPECT_EQ(store_.CountVersions(), 0);
  EXPECT_THAT(store_->ranges().All(), IsEmpty());
  EXPECT_THAT(Must(store_->engine().ReadMeta(meta::kDescriptor)), IsEmpty());
}

TEST(Export, PassesByTheFilesOutsideItsWindow) {
  TestStore store;
  store.Sql(kTable);
  std::vector<Timestamp> marks;
  for (const int rows : {1, 10, 100}) {
    store.Sql(fmt::format("UPSERT INTO t SELECT i, 'v' FROM generate_series(1, {}) i", rows));
    Must(store->engine().Flush());
    marks.push_back(store.Now());
  }
  EXPECT_EQ(store.CountVersions(), 111);
  EXPECT_EQ(store.CountVersions(Window{marks[0], marks[1]}), 10);
}

TEST(Ranges, SplitBySizeAndStaySplit) {
  TestStore store({.range_bytes = 64 * kKiB});
  store.Sql(std::string(kTable) +
            "INSERT INTO t SELECT i, repeat('v', 1000) FROM generate_series(1, 60) i");
  Must(store->Maintain({}));
  EXPECT_EQ(store.Sql("SHOW RANGES").size(), 1);
  store.Sql("INSERT INTO t SELECT i, repeat('v', 1000) FROM generate_series(61, 100) i");
  Must(store->Maintain({}));
  store.Reopen();
  EXPECT_THAT(store.Sql("SHOW RANGES FROM TABLE t"),
              ElementsAre(HasSubstr("t NULL (34)"), HasSubstr("t (34) (67)"),
                          HasSubstr("t (67) (100)"), HasSubstr("t (100) NULL")));
}

TEST(Sequences, NeverRepeatACommittedNumberAfterACrash) {
  TestStore store;
  store.Sql("CREATE TABLE t (k serial PRIMARY KEY, v int)");
  for (int round = 0; round < 3; ++round) {
    store.Sql("INSERT INTO t (v) SELECT i FROM generate_series(1, 40) i");
    store.Crash();
  }
  EXPECT_THAT(store.Sql("SELECT count(*), min(k) FROM t"), ElementsAre("120 1"));
}

TEST(StoreFormat, ANewerOneOrADamagedOneIsRefused) {
  const TempDir directory;
  Must(Store::Open(directory.path()));
  EXPECT_EQ(Contents(directory / "FORMAT"), "tidemark-store 1\n");
  Must(ReplaceFile(directory / "FORMAT", "tidemark-store 2\n"));
  const auto files = directory.Read();
  EXPECT_THAT(Said(Store::Open(directory.path())), HasSubstr("use the newer Tidemark"));
  EXPECT_EQ(directory.Read(), files);
  Must(ReplaceFile(directory / "FORMAT", "tidemark-store 1\n"));
  Must(RemoveFile(directory / "CURRENT"));
  EXPECT_THAT(Said(Store::Open(directory.path())), HasSubstr("CURRENT"));
}

TEST(StoreFormat, DamageInTheMiddleOfTheLogIsRefused) {
  TestStore store;
  store.Sql(kTable);
  store.Sql("INSERT INTO t VALUES (1, 'the damaged one')");
  store.Sql("INSERT INTO t VALUES (2, 'an acknowledged one')");
  for (const auto& entry : std::filesystem::directory_iterator(store.path())) {
    std::string bytes = Contents(entry.path());
    const size_t at = bytes.find("damaged");
    if (at != std::string::npos) Must(ReplaceFile(entry.path(), bytes.replace(at, 1, "D")));
  }
  EXPECT_THAT([&] { store.Crash(); },
              testing::ThrowsMessage<std::exception>(HasSubstr("is damaged")));
}

TEST(StoreFormat, AMissingLogIsRefused) {
  const TempDir directory;
  Must(Store::Open(directory.path()));
  for (const auto& entry : std::filesystem::directory_iterator(directory.path())) {
    if (entry.path().extension() == ".log") Must(RemoveFile(entry.path()));
  }
  EXPECT_THAT(Said(Store::Open(directory.path())), HasSubstr("has no *.log file"));
}

TEST(StoreFormat, OneThatIsBehindItsFeedsIsRefused) {
  const TempDir directory;
  Must(Store::Open(directory.path()));
  EXPECT_THAT(Said(Store::Open(directory.path(), {.read_through = {INT64_MAX / 2}})),
              HasSubstr("has lost commits"));
}

// A change to these bytes needs a new format version, and a migration.
TEST(StoreFormat, PairsAndDescriptorsKeepTheirBytes) {
  TestStore store;
  store.Sql(
      "CREATE TABLE t (k int, s text, v numeric(3,1) DEFAULT 2, PRIMARY KEY (k, s), FAMILY f (v));"
      "INSERT INTO t VALUES (-1, 'a')");
  std::vector<std::string> pairs;
  Cursor cursor(store->engine(), {"", "\xFF"});
  for (cursor.Seek(""); cursor.valid(); cursor.Next()) {
    AppendHex(cursor->family_key(), pairs.emplace_back());
    AppendHex(cursor->value, pairs.back() += ' ');
  }
  EXPECT_THAT(pairs, ElementsAre("00000001017fffffffffffffff0161000100 0101032d31020261",
                                 "00000001017fffffffffffffff0161000101 010304322e30"));
  std::string suffix;
  AppendTimestamp({0x0102, 3}, suffix);
  EXPECT_EQ(suffix, ParseHex("fffffffffffffefdfffffffc"));

  Descriptor table = *store->catalog().Named("t", kLatest);
  table.valid_from = {7, 8};
  std::string stored = table.Serialize();
  std::ranges::replace_if(stored, [](char c) { return c < ' '; }, '|');
  EXPECT_EQ(stored,
            "|1|1|7|8|0|t|1|t_pkey|3|3|1|k|23|-1|1|0|0||0||2|s|25|-1|1|0|0||0|"
            "|3|v|1700|196613|0|1|0|2|0||2|0|1|2|primary|f");
}

}  // namespace
}  // namespace tidemark::store
