#include "source/postgres/stream/column_ids.h"

#include <gmock/gmock.h>

#include <algorithm>

#include "support/property.h"

namespace tidemark::pg {
namespace {

// Adds, drops or renames a column, with so few names that they pass from one to another.
void AlterAtRandom(Definition& table, uint32_t xid) {
  const std::string name(1, static_cast<char>('a' + Draw(0, 4)));
  const bool is_free = std::ranges::count(table.columns, name, &Attribute::name) == 0;
  const auto column = table.columns.begin() + Draw(0, static_cast<int>(table.columns.size()) - 1);
  const int kind = Draw(0, 2);
  if (kind == 0 && table.columns.size() > 1) {
    table.columns.erase(column);
    ++table.dropped;
  } else if (kind == 1 && is_free) {
    table.columns.push_back({++table.last_id, name, 25, -1, xid});
  } else if (is_free) {
    *column = {column->id, name, 25, -1, xid};
  }
}

TEST(ColumnIds, AProofNeverTakesAnotherColumnForOneThatItNeeds) {
  int proofs = 0;
  int refusals = 0;
  ForAll([&] {
    for (int round = 0; round < 50; ++round) {
      Definition live{.columns = {{1, "a", 25}, {2, "b", 25}, {3, "c", 25}}, .last_id = 3};
      WatchedTable table{.definition = live};
      for (const Attribute& column : live.columns) table.shape.columns.push_back(column.ToColumn());
      uint32_t xid = 0;
      for (int count = Draw(0, 4); count > 0; --count) AlterAtRandom(live, ++xid);
      const Definition then = live;
      Relation relation;
      for (const Attribute& column : then.columns)
        relation.attributes.push_back({.name = column.name, .type_oid = 25, .type_modifier = -1});
      for (int count = Draw(0, 4); count > 0; --count) AlterAtRandom(live, ++xid);

      const auto needed = static_cast<uint32_t>(Draw(1, 3));
      const auto ids = ProveColumnIds(relation, table, live, live, {needed});
      ++(ids ? proofs : refusals);
      for (size_t place = 0; ids && place < ids->size(); ++place)
        EXPECT_EQ((*ids)[place] == needed, then.columns[place].id == needed);
    }
  });
  EXPECT_GT(proofs, 2 * refusals);
  EXPECT_GT(refusals, 0);
}

}  // namespace
}  // namespace tidemark::pg
