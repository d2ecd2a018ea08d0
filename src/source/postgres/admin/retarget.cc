#include "source/postgres/admin/retarget.h"

#include <algorithm>

#include "base/log.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/feed_rules.h"
#include "source/postgres/catalog/table_rules.h"

namespace tidemark::pg {
namespace {

// The tables that stay may not suit the feed's new options.
Status CheckKept(Connection& connection, const Config& config, const FeedCatalog& catalog,
                 const std::string& role) {
  TM_ASSIGN(const auto trees, ReadTrees(connection, RootsOf(catalog)));
  const TableRules rules(config, role, catalog.with_stored_generated);
  for (const auto& [oid, tree] : trees) {
    for (const RelationInfo& leaf : tree.leaves) {
      if (auto problem = rules.LeafProblem(tree.root, leaf, false)) return *problem;
    }
  }
  return {};
}

void OweScan(WatchedTable& table, bool is_new, FeedCatalog& catalog) {
  if (is_new ? catalog.MayDouble(table) : table.shape.key.empty())
    return table.Apply(TableEvent::kGapFound);
  for (WatchedLeaf& leaf : table.leaves) {
    leaf.Apply(is_new ? TableEvent::kJoined : TableEvent::kScanOwed);
    leaf.scan = ++catalog.last_scan;
  }
}

// Binds the rules to the tables that are added, and has the others catch up with any new ones.
Status ReviseRules(Connection& connection, const Config& config, const Retargeting& change,
                   const std::vector<WatchedTable*>& joining, FeedCatalog& catalog) {
  const StatedRules stated = config.rules();
  Rulebook& book = catalog.rules;
  for (const Oid root : change.drop) {
    if (config.targets.has_pattern() && !catalog.tables.contains(root))
      book.SetExcluded(stated, root, true);
  }
  for (const WatchedTable* table : joining) book.Rebind(stated, change.restated, table->shape);
  if (!change.changes_rules && (joining.empty() || !book.Applies(stated))) return {};
  book.Release(stated, change.restated, [&](Oid root) { return catalog.tables.contains(root); });
  for (const auto& [target, was, is_added] : change.restated.targets) {
    for (const auto& [root, table] : catalog.tables) {
      if (!is_added && !target.name.is_pattern() && target.name.Matches(table.shape.path))
        catalog.names.insert(table.shape.path);
    }
  }
  TypeCatalog types(connection);
  TM_ASSIGN(const auto live, ReadLiveTables(connection, config, catalog, types));
  for (auto& [root, table] : catalog.tables) {
    const bool joins = std::ranges::count(joining, &table) != 0;
    if (!joins && !change.changes_rules) continue;
    TM_ASSIGN(const auto subject, SubjectOf(connection, config, catalog, types, table.shape));
    const LiveTable* now = live.contains(root) ? &live.at(root) : nullptr;
    Catchup catchup = Catchup::kNothing;
    if (!joins) {
      TM_ASSIGN(catchup,
                book.Revise(stated, change.restated, subject,
                            now == nullptr ? nullptr : &now->subject.table, table.has_gap()));
    }
    const TableVersion planned = book.Learn(stated, subject);
    const bool fits = planned.plan == nullptr || !planned.plan->misfit;
    if (joins && !fits) return *planned.plan->misfit;
    if (now != nullptr) {
      if (auto problem = FindOldRowsProblem(config, now->tree, book.Preview(stated, now->subject)))
        return *problem;
    }
    HideBounds(planned, table);
    if (catchup == Catchup::kScan) OweScan(table, false, catalog);
    if (catchup != Catchup::kRestart) continue;
    // A copy could refuse the rows from before its truncate, and would lose them there anyway.
    table.Apply(fits && !config.options.needs.exact_copy ? TableEvent::kGapFound
                                                         : TableEvent::kGapReached);
  }
  book.Conclude(stated);
  TM_TRY(NoteLiveRelatives(connection, config, catalog));
  return {};
}

}  // namespace

Result<Checkpoint> Retarget(Connection& connection, const Config& config, Checkpoint from,
                            const Retargeting& change, const Seat& seat) {
  TM_ASSIGN(FeedCatalog catalog, GetCatalog(from.source_state));
  TM_ASSIGN(const Position position, GetPosition(from.source_state));
  if (position.sent.count > 0 && !change.drop.empty()) {
    return Error{"the feed has committed a part of a transaction, which DROP would make it repeat",
                 "resume it until that is through, with dead_letter if a row stops it"};
  }
  Config wanted = config;
  wanted.targets = {};
  wanted.options.rules = {};
  for (const AddedTable& added : change.add) wanted.targets.items.push_back({added.name});
  const bool scans = std::ranges::any_of(change.add, &AddedTable::scans);
  wanted.options.initial_scan = scans ? InitialScan::kYes : InitialScan::kNo;
  TM_ASSIGN(const Inspection inspection, InspectTables(connection, wanted));
  if (!inspection.findings.problems.empty()) return inspection.findings.problems.front();
  for (const Error& omission : inspection.findings.omissions) LogWarning(omission);
  wanted.options.initial_scan = InitialScan::kNo;
  TM_ASSIGN(FeedCatalog added, DescribeNewFeed(connection, wanted, inspection));

  // A table that is dropped and added at once, under the same name, stays, so that the feed misses
  // no delete.
  for (const Oid root : change.drop) {
    const auto table = catalog.tables.find(root);
    if (table == catalog.tables.end()) continue;
    const auto again = added.tables.find(root);
    if (again != added.tables.end() && again->second.shape.path == table->second.shape.path)
      continue;
    catalog.names.erase(table->second.shape.path);
    catalog.last_version = std::max(catalog.last_version, table->second.shape.version);
    catalog.last_leaver = std::max(catalog.last_leaver, root);
    catalog.tables.erase(table);
  }
  for (const TableName& name : change.vacant) {
    std::erase_if(catalog.names, [&](const TablePath& path) {
      const auto has_it = [&](const auto& entry) { return entry.second.shape.path == path; };
      return name.Matches(path, path.schema) && std::ranges::none_of(catalog.tables, has_it);
    });
  }
  if (config.options.needs.old_rows == OldRows::kWhole)
    TM_TRY(CheckKept(connection, config, catalog, inspection.role));
  std::vector<WatchedTable*> joining;
  for (size_t index = 0; index < change.add.size(); ++index) {
    const Oid root = inspection.trees[index].root.oid;
    const auto [entry, is_new] = catalog.tables.emplace(root, added.tables.at(root));
    WatchedTable& table = entry->second;
    if (!is_new && !change.drop.contains(root)) return AlreadyWatched(table.name);
    if (change.add[index].scans) OweScan(table, is_new, catalog);
    if (!is_new) continue;
    catalog.names.insert(table.shape.path);
    joining.push_back(&table);
  }
  TM_TRY(CheckDistinct(catalog));
  TM_TRY(ReviseRules(connection, config, change, joining, catalog));
  // Until the change is saved, the feed may still need the tables that it drops.
  FeedCatalog both = catalog;
  TM_ASSIGN(FeedCatalog before, GetCatalog(from.source_state));
  both.names.merge(before.names);
  both.tables.merge(before.tables);
  seat.Claim(both, InterestOf(config, both));
  TM_TRY(PublishTables(connection, config, joining));
  // The commit moves the log on, so that no look from before the claim passes for a later one.
  TM_TRY(connection.Execute("SELECT pg_current_xact_id()"));
  TM_ASSIGN(catalog.described_at, ReadInsertPosition(connection));
  TM_ASSIGN(const Timestamp now, connection.ServerTime());
  for (WatchedTable* table : joining) {
    if (table->has_leaf_to_scan()) continue;
    table->added_at = catalog.described_at;
    table->added_nanos = now.wall_nanos;
  }
  catalog.types.merge(added.types);
  catalog.streams_only_own = false;
  catalog.pending.reset();  // The next check finds again the changes that still apply.

  SourceState changes;
  PutHeader(catalog, changes);
  for (const Oid root : change.drop) PutTable(catalog, root, changes);
  for (const auto& [root, table] : catalog.tables) PutTable(catalog, root, changes);
  catalog.rules.PutChanges(changes);
  ApplyChanges(changes, from.source_state);
  return from;
}

}  // namespace tidemark::pg
