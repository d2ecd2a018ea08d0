#include "source/postgres/admin/commands.h"

#include <utility>

#include "base/log.h"
#include "source/postgres/admin/guard.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/admin/slot_owners.h"
#include "source/postgres/capture/gap.h"
#include "source/postgres/capture/slot_copy.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/feed_rules.h"
#include "source/postgres/catalog/table_rules.h"

namespace tidemark::pg {
namespace {

Status NoteIdleSlots(Connection& connection, std::vector<Error>& warnings) {
  TM_ASSIGN(const Rows slots, connection.Query(R"(
      SELECT slot_name, pg_size_pretty(coalesce(pg_current_wal_lsn() - restart_lsn, 0))
      FROM pg_replication_slots
      WHERE starts_with(slot_name, $1) AND NOT active AND NOT pg_is_in_recovery() ORDER BY 1)",
                                               {std::string(kOwnPrefix)}));
  TM_ASSIGN(const SlotOwners owners, ReadSlotOwners(connection));
  for (int row = 0; row < slots.size(); ++row) {
    const std::string slot = slots.Text(row, 0);
    if (const auto hold = owners.find(slot); hold != owners.end()) {
      warnings.push_back(SlotIsHeld(slot, hold->second));
      warnings.back().cause += fmt::format(", and keeps {} of log", slots.View(row, 1));
      continue;
    }
    warnings.push_back(
        {fmt::format("nobody reads the slot {}, which keeps {} of log", slot, slots.View(row, 1)),
         fmt::format("resume its feed; or, if that is to lose every change since its checkpoint "
                     "for good, run tidemark drop SOURCE --slot {}",
                     slot)});
  }
  return {};
}

}  // namespace

Result<Findings> Check(const Config& config, const std::stop_token& stop) {
  TM_ASSIGN(Connection connection, ConnectToSource(config.source, stop));
  TM_ASSIGN(Inspection inspection, InspectNewFeed(connection, config));
  auto& [problems, warnings, omissions, hints, outflow] = inspection.findings;
  if (inspection.lacks_rights) return inspection.findings;
  omissions.insert(omissions.end(), inspection.skipped.begin(), inspection.skipped.end());
  // Only opening a replication connection shows whether pg_hba.conf and a pooler allow one.
  if (config.streams() && !config.joins_capture && (problems.empty() || connection.is_pooled())) {
    if (const auto opened = OpenReplication(config, connection); !opened) {
      problems.push_back(opened.error());
    }
  }
  if (config.streams() && config.options.catch_up == CatchUp::kAuto) {
    TM_ASSIGN(const auto obstacle, SlotCopy::FindObstacle(connection));
    if (obstacle) warnings.push_back(*obstacle);
  }
  if (config.owns_publication) {
    TM_ASSIGN(const auto advice, SuggestGuard(connection));
    if (advice) hints.push_back(*advice);
  }
  if (config.targets.items.empty()) {
    TM_ASSIGN(const auto listed, ListTables(connection, {}, true));
    std::vector<Oid> tables;
    tables.reserve(listed.size());
    for (const ListedTable& table : listed) tables.push_back(table.oid);
    TM_ASSIGN(const auto trees, ReadTrees(connection, tables));
    const TableRules rules(config, inspection.role, inspection.with_stored_generated);
    Findings others;
    for (const auto& [oid, tree] : trees)
      rules.Inspect(tree, config.options.initial_scan != InitialScan::kNo, others);
    warnings.insert(warnings.end(), others.problems.begin(), others.problems.end());
  }
  TM_TRY(NoteIdleSlots(connection, warnings));
  return inspection.findings;
}

Result<Omissions> FindOmissions(Connection& connection, const Config& config) {
  TM_ASSIGN(Inspection inspection, InspectTables(connection, config));
  return Omissions{std::move(inspection.skipped), std::move(inspection.findings.omissions)};
}

Result<std::vector<TableVersion>> DescribeTables(Connection& connection, const Config& config) {
  TM_ASSIGN(Inspection inspection, InspectTables(connection, config));
  const TableRules rules(config, inspection.role, inspection.with_stored_generated);
  std::erase_if(inspection.trees, [&](const TableTree& tree) {
    return rules.ShapeProblem(tree) && tree.root.key_ids.empty();
  });
  TM_ASSIGN(const FeedCatalog catalog, DescribeNewFeed(connection, config, inspection));
  TypeCatalog types(connection);
  std::vector<TableVersion> tables;
  for (const auto& [root, table] : catalog.tables) {
    TM_ASSIGN(auto subject, SubjectOf(connection, config, catalog, types, table.shape));
    tables.push_back(catalog.rules.Preview(config.rules(), std::move(subject)));
  }
  return tables;
}

Status DropBySlotName(const std::string& source, const std::string& slot,
                      const std::stop_token& stop) {
  if (!slot.starts_with(kOwnPrefix)) {
    return Error{
        fmt::format("Tidemark drops only its own slots, whose names start with {}", kOwnPrefix),
        fmt::format("if you are sure, run SELECT pg_drop_replication_slot({});", QuoteText(slot))};
  }
  TM_ASSIGN(Connection connection, ConnectToSource(source, stop));
  TM_ASSIGN(const auto found, ReadSlot(connection, slot));
  if (found && !found->is_pgoutput_here) {
    return Error{fmt::format("the slot {} belongs to another database", slot),
                 "name that database in SOURCE, so that its publication goes too"};
  }
  TM_ASSIGN(const SlotOwners owners, ReadSlotOwners(connection));
  if (owners.contains(slot)) return SlotIsHeld(slot, owners.at(slot));
  TM_ASSIGN(const bool had_slot, DropSlot(connection, slot, false));
  if (had_slot) LogInfo("dropped the slot {}", slot);
  TM_ASSIGN(const bool had_publication, DropPublication(connection, slot));
  if (had_publication) LogInfo("dropped the publication {}", slot);
  if (had_slot || had_publication) return {};
  return Error{fmt::format("there is no slot or publication {}", slot),
               "tidemark check SOURCE lists the slots that nobody reads"};
}

Result<std::vector<std::string>> DropOrphans(const std::string& source,
                                             const std::stop_token& stop) {
  TM_ASSIGN(Connection connection, ConnectToSource(source, stop));
  return DropOrphanPublications(connection);
}

}  // namespace tidemark::pg
