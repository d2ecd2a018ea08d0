#include "source/transaction.h"

#include <algorithm>
#include <map>
#include <random>

#include "base/text.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"
#include "support/space.h"

namespace tidemark {
namespace {

using enum Operation;

const TableVersion kOrders = MakeTable("orders", {"id", "item", "note"});

Status Add(TransactionMerger& merger, Operation operation, const Texts& before, const Texts& after,
           const TableVersion& table = kOrders) {
  return merger.Add({operation, Timestamp{7}, &table, CellsOf(after),
                     before.empty() ? nullptr : &table, CellsOf(before)});
}

std::string Describe(Operation operation, const Texts& cells, const Texts& before) {
  const Texts names{"scan ", "insert ", "update ", "delete ", "truncate"};
  return names[static_cast<size_t>(operation)] + Join(cells, ",") +
         (before.empty() ? "" : " was " + Join(before, ","));
}

Texts Merged(TransactionMerger& merger) {
  Texts rows;
  RowReader reader;
  Must(merger.ForEachPacked(
      [&](std::string_view packed) {
        const Row& row = reader.Unpack(packed);
        EXPECT_EQ(row.timestamp, Timestamp{7});
        rows.push_back(Describe(row.operation, TextsOf(row.cells), TextsOf(row.before)));
        return Status();
      },
      {}));
  return rows;
}

TEST(TransactionMerger, UnmergedChangesKeepTheirOrderAndAMovedRowItsOldKey) {
  TestSpace space;
  TransactionMerger merger({space, space}, false, Merging::kNone);
  Must(Add(merger, kInsert, {}, {"1", "a", "x"}));
  Must(Add(merger, kUpdate, {"1", "a", "x"}, {"1", "b", "?"}));
  Must(Add(merger, kUpdate, {"1", "?", "?"}, {"2", "b", "?"}));
  Must(Add(merger, kDelete, {"2", "?", "?"}, {}));
  EXPECT_THAT(Merged(merger), ElementsAre("insert 1,a,x", "update 1,b,x", "update 2,b,? was 1,?,?",
                                          "delete 2,NULL,NULL"));
}

TEST(TransactionMerger, EachChangeStaysAndHasTheValuesOfItsTime) {
  TestSpace space;
  TransactionMerger merger({space, space}, false, Merging::kEach);
  Must(Add(merger, kUpdate, {}, {"1", "a", "?"}));
  Must(Add(merger, kUpdate, {}, {"1", "?", "x"}));
  Must(Add(merger, kUpdate, {}, {"1", "?", "?"}));
  Must(Add(merger, kUpdate, {"1", "?", "?"}, {"2", "?", "?"}));
  EXPECT_THAT(Merged(merger), ElementsAre("update 1,a,?", "update 1,a,x", "update 1,a,x",
                                          "delete 1,NULL,NULL", "insert 2,a,x"));
}

TEST(TransactionMerger, ATruncateCancelsItsOwnOriginsEarlierChangesAlone) {
  for (const Merging merging : {Merging::kNet, Merging::kEach, Merging::kNone}) {
    TestSpace space;
    TransactionMerger merger({space, space}, true, merging);
    const auto add = [&](uint32_t tag, Operation operation, const Texts& after,
                         const Texts& before = {}) {
      Must(merger.Add({operation,
                       {7},
                       &kOrders,
                       CellsOf(after),
                       before.empty() ? nullptr : &kOrders,
                       CellsOf(before)},
                      tag));
    };
    for (int round = 0; round < 2; ++round) {
      add(1, kUpdate, {"1", "b", "x"}, {"1", "a", "x"});
      if (round == 0) add(2, kInsert, {"20", "c", "y"});
      merger.Cancel(1);
      add(1, kTruncate, {});
    }
    add(1, kInsert, {"1", "d", "z"});
    EXPECT_THAT(Merged(merger), ElementsAre("insert 20,c,y", "truncate", "insert 1,d,z"));
    merger.Clear();
    add(1, kInsert, {"2", "e", "z"});
    EXPECT_THAT(Merged(merger), ElementsAre("insert 2,e,z"));
  }
}

TEST(TransactionMerger, KeepsTheFirstBeforeAndTheLastState) {
  TestSpace space;
  TransactionMerger merger({space, space}, true);
  Must(Add(merger, kUpdate, {"1", "a", "x"}, {"1", "b", "x"}));
  Must(Add(merger, kInsert, {}, {"2", "n", "y"}));
  Must(Add(merger, kUpdate, {"1", "b", "x"}, {"1", "c", "x"}));
  EXPECT_THAT(Merged(merger), ElementsAre("insert 2,n,y", "update 1,c,x was 1,a,x"));
}

TEST(TransactionMerger, AKeyUpdateIsADeleteAndAnInsert) {
  TestSpace space;
  TransactionMerger merger({space, space}, true);
  Must(Add(merger, kUpdate, {"1", "a", "x"}, {"2", "a", "?"}));
  EXPECT_THAT(Merged(merger), ElementsAre("delete 1,NULL,NULL was 1,a,x", "insert 2,a,x"));
  EXPECT_FALSE(merger.has_unavailable());
}

TEST(TransactionMerger, AnUnchangedLargeKeyComesFromTheOldRow) {
  TestSpace space;
  TransactionMerger merger({space, space}, false);
  Must(Add(merger, kUpdate, {"1", "?", "?"}, {"?", "a", "x"}));
  EXPECT_THAT(Merged(merger), ElementsAre("update 1,a,x"));
}

TEST(TransactionMerger, TellsKeysApartByTableAndByColumn) {
  TableVersion pairs = MakeTable("pairs", {"a", "b"}, 2);
  pairs.key = {0, 1};
  const TableVersion other = MakeTable("other", {"id"}, 3);
  TestSpace space;
  TransactionMerger merger({space, space}, false);
  Must(Add(merger, kUpdate, {}, {"1", "23"}, pairs));
  Must(Add(merger, kUpdate, {}, {"12", "3"}, pairs));
  Must(Add(merger, kUpdate, {}, {"1"}, other));
  Must(Add(merger, kUpdate, {}, {"1", "a", "x"}));
  EXPECT_THAT(Merged(merger),
              ElementsAre("update 1,23", "update 12,3", "update 1", "update 1,a,x"));
}

TEST(TransactionMerger, FillsCellsByNameAndTypeAcrossAVersionChange) {
  TableVersion altered = MakeTable("orders", {"id", "note", "added", "item"}, 1, 2);
  altered.columns[3].type_oid = 17;
  TestSpace space;
  TransactionMerger merger({space, space}, false);
  Must(Add(merger, kInsert, {}, {"1", "a", "x"}));
  Must(Add(merger, kUpdate, {}, {"1", "?", "?", "?"}, altered));
  EXPECT_THAT(Merged(merger), ElementsAre("insert 1,x,?,?"));
  EXPECT_TRUE(merger.has_unavailable());
}

TEST(TransactionMerger, TheFirstBeforeKeepsItsOwnVersion) {
  const TableVersion narrowed = MakeTable("orders", {"id", "item"}, 1, 2);
  TestSpace space;
  TransactionMerger merger({space, space}, true);
  Must(Add(merger, kUpdate, {"1", "a", "x"}, {"1", "b", "x"}));
  Must(Add(merger, kUpdate, {"1", "b"}, {"1", "c"}, narrowed));
  EXPECT_THAT(Merged(merger), ElementsAre("update 1,c was 1,a,x"));
}

TEST(TransactionMerger, StopsAtTheDisksLimitAndNamesIt) {
  TestSpace space(0, 256 * kKiB);
  TransactionMerger merger({space, space}, false);
  const std::string kilobyte(1024, 'x');
  Status status;
  int rows = 0;
  while (status && rows < 1000) {
    status = Add(merger, kInsert, {}, {std::to_string(++rows), kilobyte, ""});
  }
  EXPECT_GT(rows, 150);
  for (const char* part : {"transaction", "256KB", "--max-disk"}) {
    EXPECT_THAT(Said(status), HasSubstr(part));
  }
  EXPECT_EQ(ErrorOf(status).retry, Retry::kAfterRemedy);
}

// With no memory at all, the log, both sorts and the places are on disk.
TEST(TransactionMerger, MergesOnDiskAsInMemory) {
  for (const bool diff : {false, true}) {
    std::vector<Texts> outcomes;
    for (const size_t memory_bytes : {size_t{0}, 64 * kMiB}) {
      TestSpace space(memory_bytes);
      TransactionMerger merger({space, space}, diff);
      std::minstd_rand dice(5);
      std::map<std::string, std::string> rows;
      for (int step = 0; step < 15000; ++step) {
        const std::string key = std::to_string(dice() % 3000);
        const std::string target = std::to_string(dice() % 3000);
        const std::string value = std::to_string(step);
        const Texts old_tuple{key, rows[key], "?"};
        if (rows[key].empty()) {
          Must(Add(merger, kInsert, {}, {key, rows[key] = value, "large " + value}));
        } else if (dice() % 9 == 0) {
          Must(Add(merger, kDelete, old_tuple, {}));
          rows[key] = "";
        } else {
          const std::string& moved = rows[target].empty() ? target : key;
          rows[key] = "";
          Must(Add(merger, kUpdate, old_tuple, {moved, rows[moved] = value, "?"}));
        }
        ASSERT_LE(space.memory.used_bytes(), memory_bytes + 64 * kKiB);
      }
      outcomes.push_back(Merged(merger));
      EXPECT_EQ(space.disk.used_bytes() > 0, memory_bytes == 0);
      merger.Clear();
      EXPECT_THAT(space.Files(), IsEmpty());
    }
    EXPECT_GT(outcomes[0].size(), 2900);
    EXPECT_EQ(outcomes[0], outcomes[1]);
    EXPECT_THAT(outcomes[0], testing::Each(Not(HasSubstr("?"))));
  }
}

TEST(TransactionMerger, AStopEndsTheMerge) {
  TestSpace space;
  TransactionMerger merger({space, space}, false);
  for (const char* key : {"1", "2"}) Must(Add(merger, kUpdate, {}, {key, "a", "x"}));
  const auto visit = [](std::string_view) { return Status(); };
  EXPECT_TRUE(ErrorOf(merger.ForEachPacked(visit, NoWaiting())).stopped());
}

// A table that takes random statements and logs them as PostgreSQL would. What the merger must
// give follows from the table at the start and at the end.
class MergeModel {
 public:
  MergeModel(TransactionMerger& merger, bool full_identity)
      : merger_(merger), full_(full_identity) {
    for (const char* key : {"0", "1", "2", "3"}) {
      if (DrawBool()) rows_[key] = {{key, Fresh(), Fresh()}, {key, "?", "?"}};
    }
    start_ = rows_;
  }

  void Step() {
    const std::string key = std::to_string(Draw(0, 4));
    if (!rows_.contains(key)) {
      const Texts values{key, Fresh(), Fresh()};
      rows_[key] = {values, values};
      Must(Add(merger_, kInsert, {}, values));
      Touch(key);
    } else if (Draw(0, 3) == 0) {
      Must(Add(merger_, kDelete, OldTuple(key), {}));
      rows_.erase(key);
      Touch(key);
    } else {
      const std::string target = std::to_string(Draw(0, 4));
      Update(key, rows_.contains(target) ? key : target);
    }
  }

  Texts Expected(bool with_before) const {
    Texts expected;
    for (const std::string& key : touched_) {
      const bool existed = start_.contains(key);
      const Texts before = existed && with_before ? start_.at(key).values : Texts{};
      expected.push_back(rows_.contains(key)
                             ? Describe(existed ? kUpdate : kInsert, rows_.at(key).logged, before)
                             : Describe(kDelete, {key, "NULL", "NULL"}, before));
    }
    return expected;
  }

 private:
  struct Stored {
    Texts values;
    Texts logged;  // Those that this transaction's log has told.
  };

  void Update(const std::string& key, const std::string& new_key) {
    const Texts old_tuple = full_ || new_key != key ? OldTuple(key) : Texts{};
    Stored row = rows_.extract(key).mapped();
    Texts new_tuple{new_key, "?", "?"};
    if (DrawBool()) new_tuple[1] = Fresh();
    if (DrawBool()) new_tuple[2] = Fresh();
    for (size_t column = 0; column < new_tuple.size(); ++column) {
      if (new_tuple[column] != "?") row.values[column] = row.logged[column] = new_tuple[column];
    }
    if (full_) row.logged = row.values;
    rows_[new_key] = row;
    Must(Add(merger_, kUpdate, old_tuple, new_tuple));
    Touch(key);
    Touch(new_key);
  }

  Texts OldTuple(const std::string& key) const {
    return full_ ? rows_.at(key).values : Texts{key, "?", "?"};
  }
  std::string Fresh() { return ++values_ % 5 == 0 ? "NULL" : "v" + std::to_string(values_); }
  void Touch(const std::string& key) {
    std::erase(touched_, key);
    touched_.push_back(key);
  }

  TransactionMerger& merger_;
  const bool full_;
  int values_ = 0;
  std::map<std::string, Stored> start_;
  std::map<std::string, Stored> rows_;
  Texts touched_;  // In the order of their last changes.
};

TEST(TransactionMerger, AKeyThatDidNotExistBeforeIsAnInsert) {
  TestSpace space;
  TransactionMerger merger({space, space}, true);
  Must(Add(merger, kInsert, {}, {"1", "a", "x"}));
  Must(Add(merger, kDelete, {"1", "a", "x"}, {}));
  Must(Add(merger, kInsert, {}, {"1", "b", "y"}));
  EXPECT_THAT(Merged(merger), ElementsAre("insert 1,b,y"));
}

TEST(TransactionMerger, AgreesWithAModel) {
  ForAll([] {
    const bool diff = DrawBool();
    const bool full_identity = diff || DrawBool();
    TestSpace space;
    TransactionMerger merger({space, space}, diff);
    for (int transaction = 0; transaction < 2; ++transaction) {
      MergeModel model(merger, full_identity);
      for (int steps = Draw(0, 14); steps > 0; --steps) model.Step();
      const Texts expected = model.Expected(diff);
      ASSERT_EQ(Merged(merger), expected);
      if (Join(expected, "").find('?') != std::string::npos) EXPECT_TRUE(merger.has_unavailable());
      merger.Clear();
    }
  });
}

}  // namespace
}  // namespace tidemark
