#include <gtest/gtest.h>

#include "source/piece_merger.h"
#include "support/rows.h"

namespace tidemark {
namespace {

class PieceMerging : public testing::Test {
 protected:
  void Change(uint32_t xid, const std::string& key, const std::string& old_key = "") {
    const Texts now{key, "v"};
    const Texts old{old_key, "v"};
    const std::vector<Cell> cells = CellsOf(now);
    const std::vector<Cell> before = old_key.empty() ? std::vector<Cell>() : CellsOf(old);
    merger_.NoteTransaction(xid);
    merger_.NoteChange({Operation::kUpdate, {}, &table_, cells, &table_, before});
  }
  PieceMerger::Ticket Open() { return merger_.Open(table_.table_id); }
  bool IsOutdated(PieceMerger::Ticket ticket, const Snapshot& snapshot, const std::string& key) {
    return merger_.IsOutdated(ticket, snapshot, key + '\0');
  }

  const TableVersion table_ = MakeTable("t", {"k", "v"});
  PieceMerger merger_;
};

TEST_F(PieceMerging, OnlyAnUnseenWriterOutdatesItsKeysOldAndNew) {
  const auto ticket = Open();
  Change(10, "seen");
  Change(11, "open");
  Change(13, "new", "old");
  const Snapshot snapshot{13, {11}};
  EXPECT_FALSE(IsOutdated(ticket, snapshot, "seen"));
  EXPECT_FALSE(IsOutdated(ticket, snapshot, "untouched"));
  for (const char* key : {"open", "new", "old"}) EXPECT_TRUE(IsOutdated(ticket, snapshot, key));
}

TEST_F(PieceMerging, IdsWrapAround) {
  const auto ticket = Open();
  Change(UINT32_MAX - 1, "before");
  Change(5, "after");
  EXPECT_FALSE(IsOutdated(ticket, {4}, "before"));
  EXPECT_TRUE(IsOutdated(ticket, {4}, "after"));
  EXPECT_TRUE(IsOutdated(ticket, {UINT32_MAX}, "after"));
  EXPECT_EQ(merger_.unseen(), PieceMerger::XidRange(UINT32_MAX - 1, 5));
}

TEST_F(PieceMerging, ALaterSnapshotForgetsNothingThatAnOpenPieceNeeds) {
  merger_.Observe({10});
  Change(10, "earlier");
  const auto ticket = Open();
  Change(11, "meanwhile");
  merger_.Observe({20});
  EXPECT_EQ(merger_.FindUnseen(ticket, {10}), 10);
  EXPECT_TRUE(IsOutdated(ticket, {11}, "meanwhile"));
  merger_.Close(ticket);
  merger_.Observe({21});
  EXPECT_EQ(merger_.unseen(), std::nullopt);
  EXPECT_FALSE(merger_.HasChanges(Open()));
}

TEST_F(PieceMerging, TooManyKeysVoidThePieceAndTheNextWaitsForTheirWriter) {
  const auto first = Open();
  for (size_t key = 0; key <= PieceMerger::kKeysMax; ++key) Change(7, std::to_string(key));
  EXPECT_TRUE(merger_.IsVoid(first));
  const auto second = Open();
  EXPECT_TRUE(merger_.IsVoid(first));
  EXPECT_EQ(merger_.FindUnseen(second, {7}), 7);
  EXPECT_EQ(merger_.FindUnseen(second, {8}), std::nullopt);
}

}  // namespace
}  // namespace tidemark
