#include "rules/projector.h"

#include <gmock/gmock.h>

#include <map>

#include "rules/rulebook.h"
#include "spec/statement.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"

namespace tidemark {
namespace {

TableVersion Planned(const std::string& targets, const RuleOptions& options = {}) {
  TableVersion table{.table_id = 1, .topic = "t", .key = {0}, .path = {"db", "public", "t"}};
  const sql::DataType type{sql::Scalar::kInt4};
  for (const char* name : {"k", "store", "note"}) {
    table.columns.push_back(
        {name, type.oid(), -1, type.ToRowType(), static_cast<uint32_t>(table.columns.size() + 1)});
  }
  return Rulebook().Learn({Must(ParseTargets(targets)), options}, {table, true});
}

// Test cases 2 and 6 of RFC 4231.
TEST(Hasher, GivesTheHmacOfItsStandard) {
  Hasher::Digits digits{};
  EXPECT_EQ(Hasher("Jefe").Hash("what do ya want for nothing?", digits),
            "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
  EXPECT_EQ(Hasher(std::string(131, '\xAA'))
                .Hash("Test Using Larger Than Block-Size Key - Hash Key First", digits),
            "60e431591ee0b67f0d8a26aacbf5b77f8e0bc6213728c5140546040f0ee37f54");
}

TEST(Projector, AConsumerOfAViewHoldsTheFilteredTableAndSeesNoOtherRow) {
  const TableVersion table = Planned("t WHERE (store = 1)");
  ForAll([&] {
    Projector projector({.diff = true, .shows_old_rows = true}, {}, {});
    std::map<std::string, Texts> rows;
    std::map<std::string, Texts> downstream;
    for (int step = 0; step < 20; ++step) {
      const std::string key = std::to_string(Draw(0, 2));
      const Texts old = rows.contains(key) ? rows[key] : Texts();
      const bool deletes = !old.empty() && Draw(0, 3) == 0;
      const std::string store = std::array{"1", "2", "NULL"}.at(Draw(0, 2));
      rows[key] = deletes ? Texts{key, "NULL", "NULL"} : Texts{key, store, std::to_string(step)};
      const std::vector<Cell> cells = CellsOf(rows[key]);
      const std::vector<Cell> before = CellsOf(old);
      const Operation written = old.empty() ? Operation::kInsert : Operation::kUpdate;
      const Row change{deletes ? Operation::kDelete : written, {1},   &table, cells,
                       old.empty() ? nullptr : &table,         before};
      if (const Row* sent = projector.Project(change).row) {
        EXPECT_EQ(TextsOf(sent->before), downstream[key]);
        EXPECT_EQ(sent->operation == Operation::kInsert, downstream[key].empty());
        downstream[key] = TextsOf(sent->cells);
        if (sent->operation == Operation::kDelete) {
          EXPECT_EQ(std::exchange(downstream[key], {}), (Texts{key, "NULL", "NULL"}));
        }
      }
      EXPECT_EQ(downstream[key], rows[key][1] == "1" ? rows[key] : Texts());
      if (deletes) rows.erase(key);
    }
  });
}

TEST(Projector, AnUnavailableOrNullValueIsNotHashed) {
  const TableVersion table = Planned("t", {.hashed = Must(ParseColumnNames("t.store, t.note"))});
  const Texts texts{"1", "?", "NULL"};
  const std::vector<Cell> cells = CellsOf(texts);
  Projector projector({.hash_key = "key"}, {}, {});
  EXPECT_EQ(TextsOf(projector.Project({Operation::kUpdate, {1}, &table, cells}).row->cells), texts);
}

TEST(Projector, NoRowLeavesUnderARuleThatDoesNotFit) {
  const TableVersion table = Planned("t (k, gone)");
  const Texts texts{"1", "2", "3"};
  const std::vector<Cell> cells = CellsOf(texts);
  Projector projector({}, {}, {});
  const auto [row, status] = projector.Project({Operation::kInsert, {1}, &table, cells});
  EXPECT_EQ(row, nullptr);
  EXPECT_THAT(ErrorOf(status).cause, testing::HasSubstr("(k, gone) does not fit t"));
}

}  // namespace
}  // namespace tidemark
