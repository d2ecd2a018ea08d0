#include "source/postgres/retarget.h"

#include <algorithm>
#include <set>

#include "base/log.h"
#include "source/postgres/catalog_watch.h"
#include "source/postgres/scan_plan.h"

namespace tidemark::pg {
namespace {

Oid RootOf(const WatchedTable& table) { return table.shape.table_id; }

// The tables that stay may not suit the feed's new options.
Status CheckKept(Connection& connection, const Config& config, const FeedCatalog& catalog,
                 const std::string& role) {
  std::vector<Oid> roots;
  for (const WatchedTable& table : catalog.tables) roots.push_back(RootOf(table));
  TM_ASSIGN(const auto trees, ReadTrees(connection, roots));
  const TableRules rules(config, role, catalog.with_stored_generated);
  for (const auto& [oid, tree] : trees) {
    for (const RelationInfo& leaf : tree.leaves) {
      if (auto problem = rules.LeafProblem(tree.root, leaf, false)) return *problem;
    }
  }
  return {};
}

Status CheckDistinct(const FeedCatalog& catalog) {
  std::set<Oid> relations;
  std::set<std::string> topics;
  for (const WatchedTable& table : catalog.tables) {
    bool overlaps = table.partitioned && !relations.insert(RootOf(table)).second;
    for (const WatchedLeaf& leaf : table.leaves) overlaps |= !relations.insert(leaf.oid).second;
    if (overlaps) return AlreadyWatched(table.name);
    if (!topics.insert(table.shape.topic).second) {
      return Error{fmt::format("two tables would have the topic {}", table.shape.topic),
                   "drop the other one from the feed, or give this one a feed of its own"};
    }
  }
  return {};
}

// An earlier scan's finished pieces would otherwise be skipped.
void OweScan(WatchedTable& table, bool is_new, Checkpoint& checkpoint) {
  for (WatchedLeaf& leaf : table.leaves) {
    leaf.needs_scan = true;
    leaf.joining |= is_new;
    std::erase_if(checkpoint.ahead,
                  [&](const ResolvedSpan& ahead) { return IsPieceOf(leaf.oid, ahead.span); });
  }
}

Status PublishMissing(Connection& connection, const Config& config,
                      std::vector<RelationInfo> leaves) {
  if (!config.owns_publication()) return {};
  TM_ASSIGN(auto members, ReadMemberships(connection, config.publication(), OidsOf(leaves)));
  std::erase_if(leaves, [&](const RelationInfo& leaf) { return members[leaf.oid].id != 0; });
  return Publish(connection, config.publication(), leaves, false);
}

}  // namespace

Result<Checkpoint> Retarget(Connection& connection, const Config& config, Checkpoint from,
                            const Retargeting& change) {
  TM_ASSIGN(FeedCatalog catalog, GetCatalog(from.source_state));
  Config wanted = config;
  wanted.targets.clear();
  for (const AddedTable& added : change.add) wanted.targets.push_back(added.name);
  const bool scans = std::ranges::any_of(change.add, &AddedTable::scans);
  wanted.options.initial_scan = scans ? InitialScan::kYes : InitialScan::kNo;
  TM_ASSIGN(const Inspection inspection, InspectTables(connection, wanted));
  if (!inspection.findings.problems.empty()) return inspection.findings.problems.front();
  for (const Error& warning : inspection.findings.warnings) LogWarning(warning);
  wanted.options.initial_scan = InitialScan::kNo;
  TM_ASSIGN(FeedCatalog added, DescribeNewFeed(connection, wanted, inspection));

  // A table that is dropped and added at once stays, so that it misses no delete. The one that has
  // ended the feed cannot be followed, and starts afresh.
  std::set<uint32_t> leaving = change.drop;
  std::vector<WatchedTable> joining;
  std::vector<RelationInfo> leaves;
  for (size_t index = 0; index < change.add.size(); ++index) {
    const Oid root = RootOf(added.tables[index]);
    const bool stays = root != catalog.ended_by_table && leaving.erase(root) != 0;
    WatchedTable& table = stays ? *std::ranges::find(catalog.tables, root, RootOf)
                                : joining.emplace_back(std::move(added.tables[index]));
    if (change.add[index].scans) OweScan(table, !stays, from);
    if (!stays) std::ranges::copy(inspection.trees[index].leaves, std::back_inserter(leaves));
  }
  std::erase_if(catalog.tables, [&](const auto& table) { return leaving.contains(RootOf(table)); });
  if (leaving.contains(catalog.ended_by_table)) {
    catalog.ended_by.clear();
    catalog.ended_by_table = 0;
  }
  if (config.options.diff) TM_TRY(CheckKept(connection, config, catalog, inspection.role));
  std::ranges::copy(joining, std::back_inserter(catalog.tables));
  TM_TRY(CheckDistinct(catalog));

  TM_TRY(PublishMissing(connection, config, leaves));
  TM_TRY(NoteMemberships(connection, config, std::span(catalog.tables).last(joining.size())));
  PutCatalog(catalog, from.source_state);
  return from;
}

}  // namespace tidemark::pg
