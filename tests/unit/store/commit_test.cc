#include <fmt/core.h>

#include <filesystem>
#include <future>
#include <thread>

#include "support/test_store.h"

namespace tidemark::store {
namespace {

class Commits : public testing::Test {
 protected:
  Commits() {
    store_.Sql(
        "CREATE TABLE t (k int PRIMARY KEY, a int, b int FAMILY other);"
        "INSERT INTO t VALUES (1, 0, 0), (2, 0, 0)");
    store_.Pass(std::chrono::seconds(5));
    store_.Now();  // The clock saves its ceiling here, and not behind a test's gate.
  }

  // The SQLSTATE that `later` ends with, if `earlier` commits while it is open.
  std::string Race(const std::string& earlier, const std::string& later) {
    TestTransaction transaction(*store_);
    transaction.Sql(later);
    store_.Sql(earlier);
    const Status committed = transaction.Commit();
    return committed ? "ok" : std::string(committed.error().sqlstate);
  }

  std::future<Status> Start(const std::string& script, const std::stop_token& stop = {}) {
    return std::async(std::launch::async, [this, script, stop]() -> Status {
      TM_TRY(store_.Try(script, stop));
      return {};
    });
  }

  void AwaitWaiting(size_t count) {
    while (store_->committer().waiting() < count) std::this_thread::yield();
  }

  TestStore store_;
};

TEST_F(Commits, TheLaterOfTwoChangesToARowFails) {
  EXPECT_EQ(Race("UPDATE t SET a = 1 WHERE k = 1", "UPDATE t SET a = 2 WHERE k = 1"), "40001");
  EXPECT_EQ(Race("UPDATE t SET b = 1 WHERE k = 1", "UPDATE t SET a = b WHERE k = 1"), "40001");
  EXPECT_EQ(Race("INSERT INTO t VALUES (3)", "INSERT INTO t VALUES (4), (3)"), "40001");
  EXPECT_EQ(Race("DELETE FROM t WHERE k = 3", "UPDATE t SET b = 1 WHERE k = 3"), "40001");
  EXPECT_EQ(Race("UPDATE t SET a = 3 WHERE k = 1", "UPDATE t SET a = 4 WHERE k = 2"), "ok");
  EXPECT_THAT(store_.Sql("SELECT * FROM t"), ElementsAre("1 3 1", "2 4 0"));
}

TEST_F(Commits, AConflictIsFoundAcrossASplit) {
  TestTransaction later(*store_);
  later.Sql("UPDATE t SET a = 1");
  store_.Sql("UPDATE t SET a = 2 WHERE k = 2");
  store_.Sql("ALTER TABLE t SPLIT AT VALUES (2)");
  EXPECT_EQ(ErrorOf(later.Commit()).sqlstate, "40001");
}

TEST_F(Commits, ForUpdateRulesOutWriteSkew) {
  const std::string write = "UPDATE t SET a = 1 WHERE k = 2";
  EXPECT_EQ(Race("UPDATE t SET a = 1 WHERE k = 1", "SELECT * FROM t;" + write), "ok");
  EXPECT_EQ(Race("UPDATE t SET a = 1 WHERE k = 1", "SELECT * FROM t FOR UPDATE;" + write), "40001");
}

TEST_F(Commits, TheLaterOfTwoThatLockARowFailsThoughNeitherWritesIt) {
  const auto guarded = [](int lock, int key) {
    return fmt::format("SELECT * FROM t WHERE k = {} FOR UPDATE; INSERT INTO t VALUES ({})", lock,
                       key);
  };
  EXPECT_EQ(Race(guarded(1, 3), guarded(1, 4)), "40001");
  EXPECT_EQ(Race(guarded(1, 5), guarded(2, 6)), "ok");
}

TEST_F(Commits, AChangeOfDefinitionFailsTheWritersThatDidNotSeeIt) {
  EXPECT_EQ(Race("ALTER TABLE t ADD c int", "INSERT INTO t VALUES (5)"), "40001");
  EXPECT_EQ(Race("ALTER TABLE t ADD d int", "ALTER TABLE t ADD e int"), "40001");
  EXPECT_EQ(Race("INSERT INTO t VALUES (5)", "TRUNCATE t"), "ok");
  EXPECT_EQ(Race("CREATE TABLE u (k int PRIMARY KEY)", "CREATE TABLE u (j int PRIMARY KEY)"),
            "40001");
  EXPECT_EQ(Race("CREATE TABLE v (k int PRIMARY KEY)", "ALTER TABLE u RENAME TO v"), "40001");
  EXPECT_EQ(Race("DROP TABLE t", "INSERT INTO t VALUES (6)"), "40001");
  EXPECT_THAT(store_.Sql("SHOW TABLES"), ElementsAre("u k 1", "v k 1"));
}

TEST_F(Commits, NothingShowsAndNothingResolvesUntilTheSyncReturns) {
  SyncGate gate;
  auto commit = Start("UPDATE t SET a = 1");
  gate.AwaitCall();
  const Timestamp during = store_.Now();
  EXPECT_EQ(commit.wait_for(Duration::zero()), std::future_status::timeout);
  EXPECT_THAT(store_.Sql("SELECT sum(a) FROM t"), ElementsAre("0"));
  gate.Open();
  Must(commit.get());
  EXPECT_THAT(store_.Sql("SELECT sum(a) FROM t"), ElementsAre("2"));
  EXPECT_THAT(
      store_.Sql(fmt::format("SELECT sum(a) FROM t AS OF SYSTEM TIME {}", during.ToString())),
      ElementsAre("0"));
}

TEST_F(Commits, ThoseThatWaitShareOneSyncAndStillConflict) {
  SyncGate gate;
  std::vector<std::future<Status>> commits;
  commits.push_back(Start("INSERT INTO t VALUES (3)"));
  gate.AwaitCall();
  for (const int key : {4, 5, 4, 6}) {
    commits.push_back(Start(fmt::format("INSERT INTO t VALUES ({}, {})", key, commits.size())));
    AwaitWaiting(commits.size());
  }
  gate.Open();
  std::string outcomes;
  for (auto& commit : commits) outcomes += commit.get() ? 'y' : 'n';
  EXPECT_EQ(outcomes, "yyyny");
  EXPECT_EQ(gate.calls(), 2);
  EXPECT_THAT(store_.Sql("SELECT k, a FROM t WHERE k > 3"), ElementsAre("4 1", "5 2", "6 4"));
}

TEST_F(Commits, ATurnHoldsOthersBackAndAStopEndsTheirWait) {
  auto turn = Must(store_->committer().TakeTurn({}));
  std::stop_source cancel;
  auto canceled = Start("INSERT INTO t VALUES (3)", cancel.get_token());
  auto patient = Start("INSERT INTO t VALUES (4)");
  AwaitWaiting(3);
  cancel.request_stop();
  EXPECT_TRUE(ErrorOf(canceled.get()).stopped());
  turn.reset();
  Must(patient.get());
  EXPECT_THAT(store_.Sql("SELECT k FROM t"), ElementsAre("1", "2", "4"));
}

// The commit is in the log, and comes back at the restart.
TEST_F(Commits, AfterAFailedSyncNothingResolvesPastTheCommitInDoubt) {
  {
    SyncGate gate;
    gate.Open(EIO);
    EXPECT_THAT(Said(store_.Try("INSERT INTO t VALUES (3)")), HasSubstr("not known whether"));
  }
  EXPECT_THAT(Said(store_.Try("INSERT INTO t VALUES (4)")), HasSubstr("until a restart"));
  EXPECT_THAT(store_.Sql("SELECT k FROM t"), ElementsAre("1", "2"));
  const Timestamp resolved = store_.Now();
  EXPECT_THAT(Said(store_->timeline().HoldAt(resolved.Next(), {})), HasSubstr("until a restart"));
  store_.Pass(std::chrono::hours(1));
  EXPECT_TRUE(store_->timeline().HoldAt(resolved, {}));
  store_.Crash();
  EXPECT_THAT(store_.Sql("SELECT k FROM t"), ElementsAre("1", "2", "3"));
  EXPECT_THAT(store_.Sql(fmt::format("SELECT k FROM t AS OF SYSTEM TIME {}", resolved.ToString())),
              ElementsAre("1", "2"));
}

TEST_F(Commits, NoUpdateIsLostBetweenThreads) {
  std::vector<std::jthread> writers;
  for (const char* column : {"a", "a", "b", "b"}) {
    writers.emplace_back([this, column] {
      const std::string add = fmt::format("UPDATE t SET {0} = {0} + 1", column);
      for (int done = 0; done < 50;) done += store_.Try(add) ? 1 : 0;
    });
  }
  writers.clear();
  store_.Crash();
  EXPECT_THAT(store_.Sql("SELECT * FROM t"), ElementsAre("1 100 100", "2 100 100"));
}

TEST(TransactionMemory, OneTakesAtMostHalfOfTheBudgetAndGivesItBack) {
  TestStore store({.sql_memory_bytes = 8 * kMiB});
  store.Sql("CREATE TABLE t (k int PRIMARY KEY, v text)");
  const auto insert = [&](int rows) {
    return store.Try(fmt::format(
        "UPSERT INTO t SELECT i, repeat('v', 10000) FROM generate_series(1, {}) i", rows));
  };
  EXPECT_THAT(Said(insert(500)), HasSubstr("--max-sql-memory"));
  EXPECT_THAT(store.Sql("SELECT count(*) FROM t"), ElementsAre("0"));
  EXPECT_TRUE(insert(350));
  EXPECT_EQ(store->sql_memory().used_bytes(), 0);
}

// RocksDB would resume by itself, write to the same file again, and abort.
TEST(Engine, TakesNoWriteAfterItsDiskWasFull) {
  const TempDir directory;
  const auto engine = Must(Engine::Open(directory / "store"));
  {
    SyncGate gate;
    gate.Open(ENOSPC);
    EXPECT_FALSE(engine->WriteMeta("key", "value", true));
  }
  for (int tries = 0; tries < 20'000; ++tries) {
    ASSERT_FALSE(engine->WriteMeta("key", "value", false));
    std::this_thread::yield();
  }
  // A line in this file would abort too.
  EXPECT_FALSE(std::filesystem::exists(directory / "store/LOG"));
}

}  // namespace
}  // namespace tidemark::store
