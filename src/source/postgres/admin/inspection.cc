#include "source/postgres/admin/inspection.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <iterator>
#include <set>

#include "pg/query_batch.h"
#include "source/postgres/admin/rights.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/admin/slot_owners.h"
#include "source/postgres/capture/standbys.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/feed_rules.h"
#include "source/postgres/catalog/table_rules.h"

namespace tidemark::pg {
namespace {

// The first minor versions with the fixes of 2025 for lost changes and for slots that move back.
constexpr std::array kFirstSoundVersions{140019, 150014, 160010, 170006};

TablePath PathOf(const TableTree& tree, const Inspection& inspection) {
  return {inspection.database, tree.root.schema, tree.root.name};
}

Status InspectServer(Connection& connection, const Config& config, Inspection& inspection) {
  Rows server;
  Standbys standbys;
  std::vector<Error> settings;
  QueryBatch batch(connection);
  batch.Query(server, R"(
      SELECT current_setting('wal_level'), pg_is_in_recovery(),
             current_setting('max_replication_slots')::int
               - (SELECT count(*) FROM pg_replication_slots WHERE slot_name <> $1),
             current_setting('max_wal_senders')::int - (SELECT count(*) FROM pg_stat_replication),
             rolsuper OR rolreplication OR EXISTS (SELECT FROM pg_roles managed
               WHERE managed.rolname = 'rds_replication' AND pg_has_role(managed.oid, 'USAGE')),
             has_database_privilege(current_database(), 'CREATE'), quote_ident(current_database())
      FROM pg_roles WHERE rolname = current_user)",
              {config.slot});
  batch.Add(standbys, [&] { return ReadStandbys(connection, config.slot); });
  batch.Add(settings, [&] { return InspectSettings(connection); });
  TM_TRY(batch.Run());
  auto& [problems, warnings, omissions, hints, outflow] = inspection.findings;
  if (server.View(0, 0) != "logical") {
    problems.push_back({fmt::format("wal_level is {}, and a feed needs logical", server.View(0, 0)),
                        "ALTER SYSTEM SET wal_level = logical; then restart PostgreSQL"});
  }
  if (server.Bool(0, 1)) {
    problems.push_back(
        {"this server is a standby, and a feed writes heartbeats", "connect to the primary"});
  }
  for (const auto& [free, setting] : {std::pair(server.Int(0, 2), "max_replication_slots"),
                                      std::pair(server.Int(0, 3), "max_wal_senders")}) {
    if (free >= 1 || config.joins_capture) continue;
    problems.push_back(
        {fmt::format("{} leaves room for 0, and a feed needs one", setting),
         fmt::format("raise {} and restart PostgreSQL, or drop an unused feed", setting)});
  }
  if (!server.Bool(0, 4)) {
    problems.push_back({fmt::format("{} has no replication rights", inspection.role),
                        fmt::format("ALTER ROLE {} REPLICATION;", inspection.role)});
  }
  if (config.owns_publication && !config.joins_capture && !server.Bool(0, 5)) {
    problems.push_back(
        {fmt::format("{} may not create a publication in this database", inspection.role),
         fmt::format(
             "GRANT CREATE ON DATABASE {} TO {}; or name a ready-made one with publication=",
             server.View(0, 6), inspection.role)});
  }
  if (standbys.conflict) problems.push_back(*standbys.conflict);
  warnings.insert(warnings.end(), settings.begin(), settings.end());
  return {};
}

Status CheckPattern(Connection& connection, const TableName& pattern, Inspection& inspection) {
  const std::vector<std::string>& parts = pattern.parts;
  const auto is_literal = [](const std::string& part) { return !TableName{{part}}.is_pattern(); };
  std::vector<Error>& problems = inspection.findings.problems;
  if (parts.size() == 3 && is_literal(parts[0]) && parts[0] != inspection.database) {
    problems.push_back(
        {fmt::format("SOURCE names the database {}, and not {}", inspection.database, parts[0]),
         "connect to that database: a feed reads only one"});
  } else if (parts.size() > 1 && is_literal(parts[parts.size() - 2])) {
    const std::string& schema = parts[parts.size() - 2];
    TM_ASSIGN(const Rows found,
              connection.Query("SELECT FROM pg_namespace WHERE nspname = $1", {schema}));
    if (found.size() == 0) {
      problems.push_back({fmt::format("the schema {} does not exist", schema),
                          "create it first; a name with capitals needs double quotes"});
    }
  }
  return {};
}

// The tables that a pattern matches, apart from those in `named`.
Result<std::vector<Oid>> MatchPatterns(Connection& connection, const Targets& targets,
                                       const std::vector<Oid>& named) {
  std::vector<Oid> matches;
  if (!targets.has_pattern()) return matches;
  TM_ASSIGN(const auto listed, ListTables(connection, {}, true));
  const std::set taken(named.begin(), named.end());
  for (const ListedTable& table : listed) {
    if (!taken.contains(table.oid) && targets.MatchesPattern(table.path))
      matches.push_back(table.oid);
  }
  return matches;
}

Status FindTargets(Connection& connection, const Config& config, Inspection& inspection) {
  std::vector<Error>& problems = inspection.findings.problems;
  std::vector<TableName> names;
  for (const Target& item : config.targets.items) {
    if (!item.name.is_pattern()) names.push_back(item.name);
  }
  TM_ASSIGN(const std::vector<Oid> named, FindTables(connection, names));
  std::vector<Oid> roots;
  for (auto next = named.begin(); const Target& item : config.targets.items) {
    const TableName& target = item.name;
    if (target.is_pattern()) {
      TM_TRY(CheckPattern(connection, target, inspection));
      continue;
    }
    const Oid known = *next++;
    const Result<Oid> oid = known != 0 ? known : FindTable(connection, target);
    if (!oid && oid.error().retry != Retry::kAfterRemedy) return oid.error();
    oid ? roots.push_back(*oid) : problems.push_back(oid.error());
  }
  const size_t named_count = roots.size();
  TM_ASSIGN(const auto matches, MatchPatterns(connection, config.targets, roots));
  roots.insert(roots.end(), matches.begin(), matches.end());
  const std::set distinct(roots.begin(), roots.end());
  TM_ASSIGN(const auto trees, ReadTrees(connection, {distinct.begin(), distinct.end()}));
  std::set<Oid> seen;
  for (size_t index = 0; index < roots.size(); ++index) {
    const Oid root = roots[index];
    const auto found = trees.find(root);
    if (found == trees.end() && index >= named_count) continue;
    if (found == trees.end()) {
      return Error{"a table has just been dropped", "", Retry::kWithBackoff};
    }
    const TableTree& tree = found->second;
    bool overlaps = tree.root.is_partitioned() && !seen.insert(root).second;
    for (const RelationInfo& leaf : tree.leaves) overlaps |= !seen.insert(leaf.oid).second;
    if (overlaps) {
      problems.push_back({fmt::format("the rows of {} are named twice", tree.root.sql_name),
                          "name a table once, and not together with its partitions"});
    } else {
      inspection.trees.push_back(tree);
      if (index < named_count) inspection.names.insert(PathOf(tree, inspection));
    }
  }
  return {};
}

// Returns whether the publication exists.
Result<bool> InspectPublication(Connection& connection, const Config& config,
                                Inspection& inspection) {
  std::vector<Error>& problems = inspection.findings.problems;
  const std::string name = QuoteName(config.publication);
  TM_ASSIGN(const auto publication, ReadPublication(connection, config.publication));
  if (!publication) {
    problems.push_back(
        {fmt::format("the publication {} does not exist", name),
         fmt::format("CREATE PUBLICATION {} FOR TABLE ...; or leave the option out", name)});
    return false;
  }
  inspection.with_stored_generated = publication->with_stored_generated;
  if (!publication->publishes_everything) {
    problems.push_back(
        {fmt::format("the publication {} leaves out some kinds of change", name),
         fmt::format("ALTER PUBLICATION {} SET (publish = 'insert, update, delete, truncate');",
                     name)});
  }
  return true;
}

Result<Inspection> BeginInspection(Connection& connection) {
  TM_ASSIGN(const Rows role,
            connection.Query("SELECT quote_ident(current_user), current_database()"));
  return Inspection{.role = role.Text(0, 0),
                    .database = role.Text(0, 1),
                    .with_stored_generated = OwnPublicationHasGenerated(connection)};
}

// A pattern skips a table that the feed's column lists, filters or masks do not fit.
Status InspectRules(Connection& connection, const Config& config, Inspection& inspection) {
  TM_ASSIGN(auto definitions, ReadDefinitionsOf(connection, config, inspection));
  const FeedCatalog catalog{.names = inspection.names};
  TypeCatalog types(connection);
  for (TableTree& tree : std::exchange(inspection.trees, {})) {
    // A table that cannot be described has a problem with its key, which is reported already.
    if (const auto table =
            DescribeTable(tree, definitions, inspection.database, config.options, types)) {
      TM_ASSIGN(const auto subject, SubjectOf(connection, config, catalog, types, table->shape));
      const TableVersion planned = catalog.rules.Preview(config.rules(), subject);
      const std::optional<Error> misfit = FindMisfit(planned);
      if (misfit && !subject.is_named && !planned.plan->refuses_feed) {
        inspection.skipped.push_back(Skipped(*misfit));
        continue;
      }
      if (const auto problem = misfit ? misfit : FindOldRowsProblem(config, tree, planned))
        inspection.findings.problems.push_back(*problem);
    }
    inspection.trees.push_back(std::move(tree));
  }
  return {};
}

Status InspectTargets(Connection& connection, const Config& config, Inspection& inspection) {
  TM_TRY(FindTargets(connection, config, inspection));
  std::map<Oid, Membership> members;
  bool has_own_list = false;  // The publication's owner chooses its tables.
  if (!config.options.publication.empty()) {
    TM_ASSIGN(has_own_list, InspectPublication(connection, config, inspection));
    std::vector<Oid> leaves;
    for (const TableTree& tree : inspection.trees) {
      for (const RelationInfo& leaf : tree.leaves) leaves.push_back(leaf.oid);
    }
    TM_ASSIGN(members, ReadMemberships(connection, config, leaves));
  }
  const TableRules rules(config, inspection.role, inspection.with_stored_generated);
  for (TableTree& tree : std::exchange(inspection.trees, {})) {
    const auto unpublished = has_own_list ? rules.MembershipProblem(tree, members) : std::nullopt;
    if (!inspection.names.contains(PathOf(tree, inspection))) {
      const auto problem = rules.ShapeProblem(tree);
      if (problem || unpublished) {
        inspection.skipped.push_back(Skipped(problem ? *problem : *unpublished));
        continue;
      }
    }
    if (unpublished) inspection.findings.problems.push_back(*unpublished);
    rules.Inspect(tree, config.options.initial_scan != InitialScan::kNo, inspection.findings);
    inspection.trees.push_back(std::move(tree));
  }
  if (config.rules().any()) TM_TRY(InspectRules(connection, config, inspection));
  std::set<Oid> watched;
  for (const TableTree& tree : inspection.trees) watched.insert(tree.root.oid);
  TM_ASSIGN(const auto inheritors, ReadInheritors(connection, {watched.begin(), watched.end()}));
  std::ranges::move(FindUnwatched(inheritors, config.targets, watched),
                    std::back_inserter(inspection.skipped));
  if (config.targets.has_pattern() && inspection.trees.empty()) {
    inspection.findings.omissions.push_back(
        {"no table matches the targets yet", "a pattern with no schema is for public alone"});
  }
  return {};
}

Status InspectSlot(Connection& connection, const Config& config, std::vector<Error>& problems) {
  TM_ASSIGN(const auto slot, ReadSlot(connection, config.slot));
  TM_ASSIGN(const SlotOwners owners, ReadSlotOwners(connection));
  if (owners.contains(config.slot)) {
    problems.push_back(SlotIsHeld(config.slot, owners.at(config.slot)));
  } else if (!slot || !slot->is_pgoutput_here || slot->lost) {
    problems.push_back({fmt::format("this database has no usable pgoutput slot {}", config.slot),
                        "look in pg_replication_slots, or leave the option out to get a new slot"});
  } else if (slot->is_two_phase) {
    problems.push_back(
        {fmt::format("the slot {} sends prepared transactions before they commit", config.slot),
         "leave the option out to get a new slot"});
  } else if (slot->active_pid != 0) {
    problems.push_back({fmt::format("the slot {} is in use by the server's process {}", config.slot,
                                    slot->active_pid),
                        "stop the program that reads it"});
  }
  return {};
}

}  // namespace

Result<std::vector<Error>> InspectSettings(Connection& connection) {
  TM_ASSIGN(const Rows settings, connection.Query(R"(
      SELECT current_setting('max_slot_wal_keep_size') = '-1',
             current_setting('synchronized_standby_slots', true) = '',
             current_setting('idle_replication_slot_timeout', true) <> '0')"));
  std::vector<Error> warnings;
  if (settings.Bool(0, 0)) {
    warnings.push_back(
        {"max_slot_wal_keep_size is unlimited, so a stopped feed can fill the server's disk",
         "ALTER SYSTEM SET max_slot_wal_keep_size = '50GB'; SELECT pg_reload_conf();"});
  }
  if (settings.Bool(0, 2)) {
    warnings.push_back({"idle_replication_slot_timeout is set, so a long pause loses the slot",
                        "set it above the longest pause, or to 0"});
  }
  const int version = connection.server_version();
  if (connection.has_other_hosts() && version < 170000) {
    warnings.push_back(
        {"before PostgreSQL 17 a slot does not outlast a failover, which leaves a gap",
         "upgrade, or give the feed on_gap='rescan'"});
  } else if (connection.has_other_hosts() && settings.Bool(0, 1)) {
    warnings.push_back(
        {"synchronized_standby_slots is empty, so the feed may get ahead of a standby, and a "
         "failover then leaves a gap",
         "list the standbys' slots in it"});
  }
  for (const int sound : kFirstSoundVersions) {
    if (version / 10000 == sound / 10000 && version < sound) {
      warnings.push_back({fmt::format("PostgreSQL {}.{} has known faults in logical decoding",
                                      version / 10000, version % 10000),
                          fmt::format("upgrade to {}.{} or later", sound / 10000, sound % 10000)});
    }
  }
  return warnings;
}

std::vector<Error> FindUnwatched(const std::vector<Inheritor>& inheritors, const Targets& targets,
                                 const std::set<Oid>& watched) {
  const Targets unnarrowed{targets.items};
  std::vector<Error> unwatched;
  for (const Inheritor& inheritor : inheritors) {
    // An inheritor that a pattern matches is watched, excluded on purpose, or reported as skipped.
    if (watched.contains(inheritor.oid) || unnarrowed.MatchesPattern(inheritor.path)) continue;
    unwatched.push_back({fmt::format("{} inherits from {}, and its rows are not in the feed",
                                     inheritor.sql_name, inheritor.parent_sql_name),
                         "name it too, if you want them"});
  }
  return unwatched;
}

Result<std::map<Oid, Definition>> ReadDefinitionsOf(Connection& connection, const Config& config,
                                                    const Inspection& inspection) {
  std::vector<Oid> roots;
  roots.reserve(inspection.trees.size());
  for (const TableTree& tree : inspection.trees) roots.push_back(tree.root.oid);
  return ReadDefinitions(connection, config, roots, inspection.with_stored_generated);
}

Result<Inspection> InspectTables(Connection& connection, const Config& config) {
  TM_ASSIGN(Inspection inspection, BeginInspection(connection));
  TM_TRY(InspectTargets(connection, config, inspection));
  return inspection;
}

Result<Inspection> InspectNewFeed(Connection& connection, const Config& config) {
  Inspection inspection;
  std::vector<Error> missing;
  QueryBatch batch(connection);
  batch.Add(inspection, [&] { return BeginInspection(connection); });
  batch.Add(missing,
            [&] { return FindMissingRights(connection, inspection.role, config.streams()); });
  TM_TRY(batch.Run());
  inspection.findings.problems = std::move(missing);
  inspection.lacks_rights = !inspection.findings.problems.empty();
  if (inspection.lacks_rights) return inspection;
  if (config.streams()) TM_TRY(InspectServer(connection, config, inspection));
  TM_TRY(InspectTargets(connection, config, inspection));
  std::vector<Error>& problems = inspection.findings.problems;
  if (!config.options.slot.empty()) TM_TRY(InspectSlot(connection, config, problems));

  // Only a cursor, or a slot that is taken over with no scan, has changes from before now.
  const auto& end_time = config.options.end_time;
  if (end_time && !config.options.cursor &&
      (config.owns_slot || config.options.initial_scan == InitialScan::kYes)) {
    TM_ASSIGN(const Timestamp now, connection.ServerTime());
    if (*end_time <= now) {
      problems.push_back({fmt::format("end_time {} has passed", end_time->ToReadable()),
                          "choose a later one, or use initial_scan='only' for the rows of now"});
    }
  }
  return inspection;
}

}  // namespace tidemark::pg
