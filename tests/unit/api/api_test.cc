#include <tidemark/tidemark.h>

#include <future>

#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

// The SQLSTATE that `call` throws.
std::string StateOf(const std::function<void()>& call) {
  try {
    call();
  } catch (const DatabaseError& error) {
    return error.sqlstate();
  }
  return "no error";
}

class Api : public testing::Test {
 protected:
  Api() { database_->Execute("CREATE TABLE t (k bigint PRIMARY KEY, v text)"); }

  TempDir directory_;
  std::optional<Database> database_{directory_.path()};
};

TEST_F(Api, ParametersAreValuesAndNeverSql) {
  const QueryResult result =
      database_->Execute("SELECT $1 + 1, $2, $3 * 2 AS twice, $4, $5, $6::date + $7, length($8)",
                         {int64_t{1} << 40, "'); DROP TABLE t; --", 0.1, true, nullptr,
                          "2026-02-28", 1, Parameter::Binary(std::string_view("\0\xFF", 2))});
  EXPECT_EQ(result.columns[2], "twice");
  EXPECT_EQ(result.tag, "SELECT 1");
  EXPECT_THAT(result.rows, ElementsAre(ElementsAre("1099511627777", "'); DROP TABLE t; --", "0.2",
                                                   "t", std::nullopt, "2026-03-01", "2")));
  EXPECT_EQ(StateOf([&] { database_->Execute("SELECT $2", {1}); }), "42P02");
  EXPECT_EQ(StateOf([&] { database_->Execute("SELECT $1", {"\xFF"}); }), "22021");
}

TEST_F(Api, AConnectionHoldsATransactionAndRollsItBackAtItsEnd) {
  Connection loser = database_->Connect();
  loser.Execute("BEGIN; INSERT INTO t VALUES (1, 'loser')");
  database_->Connect().Execute("BEGIN; INSERT INTO t VALUES (2, 'abandoned')");
  database_->Execute("INSERT INTO t VALUES (1, 'winner')");
  EXPECT_EQ(StateOf([&] { loser.Execute("COMMIT"); }), "40001");
  EXPECT_EQ(StateOf([&] { loser.Execute("INSERT INTO t VALUES (3, ''); SELECT 1 / 0"); }), "22012");
  EXPECT_EQ(StateOf([&] { database_->Execute("BEGIN; INSERT INTO t VALUES (4, '')"); }), "25001");
  EXPECT_THAT(loser.Execute("SELECT * FROM t").rows, ElementsAre(ElementsAre("1", "winner")));
}

TEST_F(Api, TheDirectoryIsLockedUntilItsLastUserIsGone) {
  std::optional connection = database_->Connect();
  database_.reset();
  connection->Execute("INSERT INTO t VALUES (1, 'kept')");
  EXPECT_THAT([&] { const Database second(directory_.path()); },
              testing::ThrowsMessage<DatabaseError>(HasSubstr("is using the state directory")));
  connection.reset();
  EXPECT_EQ(Database(directory_.path()).Execute("SELECT v FROM t").rows.at(0).at(0), "kept");
}

// Only the commit can wake it, since its next beat is an hour away.
TEST_F(Api, ACommitWakesASubscriptionAndItsCallbackCanStopIt) {
  std::vector<std::string> messages;
  std::promise<void> scanned;
  database_->Execute("INSERT INTO t VALUES (1, 'scanned')");
  Subscription feed = database_->Subscribe(
      "CREATE CHANGEFEED FOR t WITH resolved, min_checkpoint_frequency='1h'",
      [&](const FeedMessage& message) {
        if (message.is_resolved()) {
          if (messages.size() == 1) scanned.set_value();
          return;
        }
        messages.push_back(std::string(message.topic).append(message.key).append(message.value));
        if (messages.size() == 2) feed.Stop();
      });
  scanned.get_future().wait();
  database_->Execute("INSERT INTO t VALUES (2, NULL), (3, 'not seen')");
  feed.Wait();
  EXPECT_THAT(messages, ElementsAre(R"(t[1]{"after": {"k": 1, "v": "scanned"}})",
                                    R"(t[2]{"after": {"k": 2, "v": null}})"));
}

TEST_F(Api, WaitThrowsWhatEndedTheFeed) {
  Subscription throwing = database_->Subscribe(
      "CREATE CHANGEFEED FOR t", [](const FeedMessage&) { throw std::out_of_range("mine"); });
  Subscription quiet =
      database_->Subscribe("CREATE CHANGEFEED FOR t WITH on_drop=fail", [](const FeedMessage&) {});
  database_->Execute("INSERT INTO t VALUES (1, '')");
  EXPECT_THROW(throwing.Wait(), std::out_of_range);
  database_->Execute("DROP TABLE t");
  EXPECT_THAT([&] { quiet.Wait(); },
              testing::ThrowsMessage<DatabaseError>(HasSubstr("was dropped")));
}

TEST_F(Api, WhatCannotRunIsRefusedAtOnce) {
  const auto subscribe = [&](const char* statement) {
    return StateOf([&] { (void)database_->Subscribe(statement, [](const FeedMessage&) {}); });
  };
  EXPECT_EQ(subscribe("CREATE CHANGEFEED FOR missing"), "42P01");
  EXPECT_EQ(subscribe("CREATE CHANGEFEED FOR t INTO 'null://'"), "42601");
  EXPECT_EQ(StateOf([&] { database_->Execute("CREATE CHANGEFEED FOR t"); }), "0A000");
  EXPECT_EQ(StateOf([&] { database_->Execute("COPY t FROM STDIN"); }), "0A000");
}

}  // namespace
}  // namespace tidemark
