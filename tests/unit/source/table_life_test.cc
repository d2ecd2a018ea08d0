#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "source/postgres/state.h"
#include "source/table_life.h"
#include "support/cases.h"
#include "support/results.h"

namespace tidemark {
namespace {

constexpr auto kLives = std::to_array<std::string_view>(
    {"streaming", "backfilling", "joining", "adopted", "gone", "gap-ahead", "suspended"});
constexpr auto kTableEvents =
    std::to_array<std::string_view>({"joined", "attached", "found-gone", "scan-owed", "scan-begun",
                                     "scanned", "gap-found", "gap-reached", "restarted"});

TEST(TableLife, Cases) {
  RunCases("source/table_life.txt", [](const CaseLine& line) {
    TableLife life = TableLife::kStreaming;
    for (const std::string& word : line.words) {
      const size_t event = std::ranges::find(kTableEvents, word) - kTableEvents.begin();
      EXPECT_LT(event, kTableEvents.size()) << word;
      life = Transition(life, static_cast<TableEvent>(event));
    }
    return fmt::format("{}{}{}", kLives.at(static_cast<size_t>(life)),
                       OwesScan(life) ? ", owes a scan" : "",
                       SkipsChanges(life) ? ", changes are skipped" : "");
  });
}

// The texts are those of format 1, which has a flag for each predicate.
TEST(TableLife, EachHasItsStoredForm) {
  using enum TableLife;
  const std::vector<std::tuple<TableLife, TableLife, std::string>> cases{
      {kStreaming, kStreaming, "5,6,false,7,false]],false,false,false]"},
      {kStreaming, kBackfilling, "5,6,true,7,false]],false,false,false]"},
      {kStreaming, kJoining, "5,6,true,7,true]],false,false,false]"},
      {kStreaming, kAdopted, "5,6,true,7,true,true]],false,false,false]"},
      {kStreaming, kGone, "0,6,false,7,true,true]],false,false,false]"},
      {kGapAhead, kJoining, "5,6,true,7,true]],true,false,false]"},
      {kSuspended, kStreaming, "5,6,false,7,false]],true,true,false]"}};
  for (const auto& [of_table, of_leaf, ending] : cases) {
    const pg::WatchedLeaf leaf{
        2, "s", "p", pg::Attachment::Parse("/9d"), of_leaf == kGone ? 0U : 5U, 6, of_leaf, 7};
    pg::FeedCatalog catalog;
    catalog.tables[1] = {.shape = {.table_id = 1}, .leaves = {leaf}, .life = of_table};
    SourceState state;
    pg::PutHeader(catalog, state);
    pg::PutTable(catalog, 1, state);
    EXPECT_THAT(state.at("0/table/1"), testing::EndsWith(R"([[2,"s","p","/9d",)" + ending));
    const pg::WatchedTable read = Must(pg::GetCatalog(state)).tables.at(1);
    EXPECT_EQ(read.life, of_table);
    EXPECT_EQ(read.leaves.at(0), leaf);
    EXPECT_TRUE(read.leaves.at(0).attachment.is_under_default_partition);
  }
}

}  // namespace
}  // namespace tidemark
