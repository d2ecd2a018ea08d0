#include "source/postgres/capture/clock.h"
#include "source/postgres/stream/pgoutput.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"

namespace tidemark::pg {
namespace {

struct LoggedTransaction {
  int64_t commit_nanos = 0;
  int changes = 1;
  bool has_origin = false;
};

// The clock after each transaction.
std::vector<Timestamp> Play(Timestamp start, const std::vector<LoggedTransaction>& log) {
  CommitClock clock(start);
  std::vector<Timestamp> readings;
  for (const LoggedTransaction& transaction : log) {
    clock.Begin(transaction.commit_nanos);
    if (transaction.has_origin) clock.IgnoreCommitTime();
    std::vector<Timestamp> stamps(transaction.changes);
    for (Timestamp& stamp : stamps) stamp = clock.Tick();
    for (const Timestamp stamp : stamps) EXPECT_EQ(stamp, clock.now());
    readings.push_back(clock.now());
  }
  return readings;
}

using Readings = std::vector<Timestamp>;

TEST(CommitClock, CountsThroughTiesAndBackwardTimes) {
  EXPECT_EQ(Play({100}, {{100}, {200, 3}, {200}, {150}, {201}}),
            (Readings{{100, 2}, {200, 0}, {200, 2}, {200, 4}, {201, 0}}));
}

TEST(CommitClock, IgnoresTheTimeOfAReplicatedTransaction) {
  EXPECT_EQ(Play({100}, {{.commit_nanos = 9999, .has_origin = true}, {200}}),
            (Readings{{100, 2}, {200, 0}}));
}

TEST(CommitClock, AnEmptyTransactionDoesNotMoveIt) {
  EXPECT_EQ(Play({100}, {{500, 0}, {200}}), (Readings{{100, 0}, {200, 0}}));
}

TEST(CommitClock, RisesAndReplaysAlikeFromAnyCheckpoint) {
  ForAll([] {
    std::vector<LoggedTransaction> log(Draw(1, 12));
    for (LoggedTransaction& transaction : log)
      transaction = {Draw(95, 110), Draw(0, 2), Draw(0, 4) == 4};
    const Readings first = Play({100}, log);
    for (size_t saved = 0; saved < log.size(); ++saved) {
      if (log[saved].changes > 0)
        EXPECT_GT(first[saved], saved ? first[saved - 1] : Timestamp{100});
      // The replay comes from a server that leaves out empty transactions.
      std::vector<LoggedTransaction> rest;
      Readings expected;
      for (size_t at = saved + 1; at < log.size(); ++at) {
        if (log[at].changes == 0) continue;
        rest.push_back(log[at]);
        expected.push_back(first[at]);
      }
      EXPECT_EQ(Play(first[saved], rest), expected);
    }
  });
}

// The messages below follow PostgreSQL's "Logical Replication Message Formats".
std::string Int(int bytes, uint64_t value) {
  std::string field;
  while (bytes-- > 0) field += static_cast<char>(value >> (8 * bytes));
  return field;
}

std::string String(const std::string& text) { return text + '\0'; }

std::string Tuple(const Texts& cells) {
  std::string tuple = Int(2, cells.size());
  for (const std::string& cell : cells) {
    tuple += cell == "NULL" ? "n" : cell == "?" ? "u" : "t" + Int(4, cell.size()) + cell;
  }
  return tuple;
}

const std::string kOid = Int(4, 0x80004001);
const std::string kBegin = "B" + Int(8, 0x16B374D848) + Int(8, 833315200250000) + Int(4, 912);
const std::string kCommit = "C" + Int(1, 0) + Int(8, 0x100) + Int(8, 0x130) + Int(8, 5);
const std::string kRelation = "R" + kOid + String("public") + String("orders") + "f" + Int(2, 2) +
                              Int(1, 1) + String("id") + Int(4, 23) + Int(4, -1) + Int(1, 0) +
                              String("item") + Int(4, 1043) + Int(4, 24);
const std::string kInsert = "I" + kOid + "N" + Tuple({"7", "NULL", ""});
const std::string kUpdate = "U" + kOid + "N" + Tuple({"7", "?"});
const std::string kKeyUpdate = "U" + kOid + "K" + Tuple({"7", "NULL"}) + "N" + Tuple({"8", "net"});
const std::string kDelete = "D" + kOid + "O" + Tuple({"7", "rope"});
const std::string kTruncate = "T" + Int(4, 2) + Int(1, 1) + Int(4, 5) + Int(4, 6);
const std::string kMessage = "M" + Int(1, 1) + Int(8, 9) + String("tidemark") + Int(4, 2) + "hi";
const Texts kMessages{kBegin,     kCommit, kRelation, kInsert, kUpdate,
                      kKeyUpdate, kDelete, kTruncate, kMessage};

class Pgoutput : public testing::Test {
 protected:
  template <typename Message>
  Message Decode(const std::string& bytes) {
    return std::get<Message>(Must(decoder_.Decode(bytes)));
  }

  PgoutputDecoder decoder_;
};

TEST_F(Pgoutput, ReadsATransactionsBounds) {
  const auto begin = Decode<Begin>(kBegin);
  EXPECT_EQ(begin.commit_lsn.ToString(), "16/B374D848");
  EXPECT_EQ(begin.commit_nanos, 1780000000250000000);
  EXPECT_EQ(begin.xid, 912);
  EXPECT_EQ(Decode<Commit>(kCommit).end_lsn, Lsn{0x130});
}

TEST_F(Pgoutput, ReadsARelation) {
  const auto relation = Decode<Relation>(kRelation);
  EXPECT_EQ(relation.oid, 0x80004001);
  EXPECT_TRUE(relation.identity_is_full);
  EXPECT_THAT(relation.attributes, ElementsAre(testing::FieldsAre("id", 23, -1, true),
                                               testing::FieldsAre("item", 1043, 24, false)));
}

TEST_F(Pgoutput, ReadsChanges) {
  const auto expect = [&](const std::string& bytes, Operation operation, const Texts& old_cells,
                          bool old_is_full, const Texts& new_cells) {
    const auto change = Decode<Change>(bytes);
    EXPECT_EQ(change.operation, operation);
    EXPECT_EQ(change.relation_oid, 0x80004001);
    EXPECT_EQ(TextsOf(change.old_cells), old_cells);
    EXPECT_EQ(change.old_is_full, old_is_full);
    EXPECT_EQ(TextsOf(change.new_cells), new_cells);
  };
  expect(kInsert, Operation::kInsert, {}, false, {"7", "NULL", ""});
  expect(kKeyUpdate, Operation::kUpdate, {"7", "NULL"}, false, {"8", "net"});
  expect(kDelete, Operation::kDelete, {"7", "rope"}, true, {});
  expect(kUpdate, Operation::kUpdate, {}, false, {"7", "?"});
}

TEST_F(Pgoutput, ReadsTheOtherMessages) {
  EXPECT_THAT(Decode<Truncate>(kTruncate).relation_oids, ElementsAre(5, 6));
  EXPECT_THAT(Decode<LogicalMessage>(kMessage), testing::FieldsAre(true, "tidemark", "hi"));
  EXPECT_NO_THROW(Decode<Origin>("O" + Int(8, 1) + String("pg_16400")));
  EXPECT_NO_THROW(Decode<TypeNotice>("Y" + kOid + String("public") + String("mood")));
}

TEST_F(Pgoutput, RefusesEveryCutAndAnyExtraByte) {
  for (const std::string& message : kMessages) {
    for (size_t size = 0; size < message.size(); ++size) {
      const std::vector<char> cut(message.begin(), message.begin() + size);
      EXPECT_FALSE(decoder_.Decode({cut.data(), size})) << message[0] << " cut to " << size;
    }
    EXPECT_FALSE(decoder_.Decode(message + 'n')) << message[0];
    EXPECT_TRUE(decoder_.Decode(message)) << message[0];
  }
}

TEST_F(Pgoutput, RefusesOtherShapesForGood) {
  for (const std::string& message :
       {"S" + Int(4, 1) + Int(1, 1), "I" + kOid + "K" + Tuple({"7"}),
        "D" + kOid + "N" + Tuple({"7"}), "I" + kOid + "N" + Int(2, 1) + "b" + Int(4, 1) + "x",
        "T" + Int(4, -1) + Int(1, 0), "I" + kOid + "N" + Int(2, 1) + "t" + Int(4, -1)}) {
    EXPECT_EQ(ErrorOf(decoder_.Decode(message)).retry, Retry::kNever);
  }
}

TEST(PostgresTime, CountsFrom2000AndClamps) {
  EXPECT_EQ(UnixNanos(0), 946684800'000000000);
  EXPECT_EQ(PostgresMicros(946684800'000001999), 1);
  EXPECT_EQ(UnixNanos(INT64_MIN), 0);
  EXPECT_EQ(UnixNanos(INT64_MAX), INT64_MAX / 1000 * 1000);
}

}  // namespace
}  // namespace tidemark::pg
