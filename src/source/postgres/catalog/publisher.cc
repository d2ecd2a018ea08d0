#include "source/postgres/catalog/publisher.h"

#include <algorithm>

#include "base/log.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

constexpr Duration kRepublishInterval = std::chrono::milliseconds(500);
// The pause after a failure that no scan waits for.
constexpr Duration kTidyInterval = std::chrono::seconds(30);

}  // namespace

void Publisher::Advance(const std::map<Oid, TableTrouble>& troubled) {
  if (const auto outcome = background_.Take()) TakeUp(*outcome);
  if (!config_.owns_publication || background_.is_busy()) return;
  const bool is_due = MonotonicNow() >= due_;
  if (!is_due && !troubles_.empty()) return;
  const FeedCatalog& catalog = tables_.catalog();
  work_ = {.tidies = !is_exact_ && is_due};
  for (const auto& [root, table] : catalog.tables) {
    if (!table.has_gap() && !troubled.contains(root) &&
        std::ranges::any_of(table.leaves, &WatchedLeaf::is_unpublished))
      work_.unpublished.push_back(table);
  }
  if (work_.unpublished.empty()) troubles_.clear();
  if (work_.unpublished.empty() && !work_.tidies) return;
  work_.partitioned = PartitionedOf(catalog);
  is_work_current_ = true;
  background_.Start([this](const std::stop_token& stop) { return Publish(work_, stop); }, on_done_);
}

Status Publisher::Publish(Work& work, const std::stop_token& stop) const {
  TM_ASSIGN(Connection connection, config_.pool->Connect(PoolUse::kPiece, stop));
  std::map<Oid, const WatchedTable*> owners;
  for (const WatchedTable& table : work.unpublished) {
    owners[table.root()] = &table;
    for (const WatchedLeaf& leaf : table.leaves) {
      if (leaf.is_unpublished()) owners[leaf.oid] = &table;
    }
  }
  std::vector<Oid> relations;
  relations.reserve(owners.size());
  for (const auto& [relation, table] : owners) relations.push_back(relation);
  TM_ASSIGN(const auto blockers, FindBlockers(connection, relations, LockNeed::kPublish));
  for (const auto& [relation, pid] : blockers) {
    const WatchedTable& table = *owners.at(relation);
    work.troubles[table.root()] = {
        table.name, {"it is locked, and so cannot be published yet"}, pid};
  }
  std::vector<WatchedTable*> free;
  for (WatchedTable& table : work.unpublished) {
    if (!work.troubles.contains(table.root())) free.push_back(&table);
  }
  TM_TRY(PublishTables(connection, config_, free));
  if (!work.tidies || !work.troubles.empty()) return {};
  TM_TRY(PublishRoots(connection, config_.publication, work.partitioned));
  TM_TRY(publication_.Tidy(connection));
  return {};
}

void Publisher::TakeUp(const Status& outcome) {
  troubles_ = std::move(work_.troubles);
  for (const WatchedTable& copy : work_.unpublished) {
    const auto table = tables_.catalog().tables.find(copy.root());
    if (table == tables_.catalog().tables.end()) continue;
    for (WatchedLeaf& leaf : tables_.Edit(copy.root()).leaves) {
      const WatchedLeaf* published = copy.FindLeaf(leaf.oid);
      if (leaf.membership == 0 && published != nullptr && published->scan == leaf.scan)
        leaf.membership = published->membership;
    }
    if (!outcome && std::ranges::any_of(copy.leaves, &WatchedLeaf::is_unpublished))
      troubles_.try_emplace(copy.root(), TableTrouble{copy.name, outcome.error()});
  }
  if (!is_work_current_ || (!work_.tidies && troubles_.empty())) return;
  is_exact_ = outcome && troubles_.empty();
  if (is_exact_) return;
  due_ = MonotonicNow() + (troubles_.empty() ? kTidyInterval : kRepublishInterval);
  if (troubles_.empty())
    LogWarning("the publication is not up to date yet: {}", outcome.error().cause);
}

}  // namespace tidemark::pg
