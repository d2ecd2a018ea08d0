#include "source/postgres/catalog/watch.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheapCheck = 10ms;
constexpr int kRestFactor = 20;
constexpr Duration kProblemLifetime = 5s;
// A table that only a pattern has brought leaves after this long without a key.
constexpr Duration kUnfitTimeMax = 60s;

// A new label changes no value. Any other change to a type may.
bool AltersValues(const std::set<std::string>& was, const std::set<std::string>& is) {
  return !std::ranges::includes(is, was) || std::ranges::any_of(is, [&](const std::string& fact) {
    return !fact.starts_with("label") && !was.contains(fact);
  });
}

uint64_t SumMemberships(const WatchedTable& table) {
  uint64_t sum = 0;
  for (const WatchedLeaf& leaf : table.leaves) sum += leaf.membership;
  return sum;
}

bool IsUnchanged(const WatchedTable& known, const WatchedTable& live) {
  const auto facts = [](const WatchedLeaf& leaf) {
    return std::tie(leaf.oid, leaf.schema, leaf.name, leaf.attachment, leaf.filenode, leaf.bounds);
  };
  return known.definition == live.definition && known.name == live.name &&
         std::ranges::equal(known.leaves, live.leaves, {}, facts, facts) &&
         HasColumns(known.shape, live.definition.columns);
}

}  // namespace

Result<CatalogWatch::Report> CatalogWatch::Check() {
  if (role_.empty()) {
    TM_ASSIGN(const Rows session,
              connection_.Query("SELECT quote_ident(current_user), current_database()"));
    role_ = session.Text(0, 0);
    database_ = session.Text(0, 1);
  }
  TM_TRY(connection_.Execute("BEGIN ISOLATION LEVEL REPEATABLE READ"));
  TM_ASSIGN(Reading reading, Read());
  Report report{.obstacle = CheckPublication(reading.publication)};
  if (!report.obstacle) TM_TRY(Judge(reading, report));
  TM_TRY(connection_.Execute("COMMIT"));
  return report;
}

Result<CatalogWatch::Reading> CatalogWatch::Read() {
  const Instant start = MonotonicNow();
  const FeedCatalog& catalog = tables_.catalog();
  Reading reading;
  TM_TRY(ReadWanted(reading));
  std::vector<Oid> roots;
  std::set<Oid> types;
  for (const auto& [root, path] : reading.wanted) roots.push_back(root);
  for (const auto& [root, table] : catalog.tables) {
    if (!reading.wanted.contains(root)) roots.push_back(root);
    AddUserTypes(table, types);
  }
  TM_ASSIGN(reading.stamps, ReadStamps(connection_, roots));
  TM_ASSIGN(reading.publication, ReadPublication(connection_, config_.publication()));
  TM_ASSIGN(reading.types, ReadTypeFacts(connection_, types));
  for (const auto& [type, facts] : reading.types) {
    const auto known = catalog.types.find(type);
    if (known != catalog.types.end() && AltersValues(known->second, facts)) {
      reading.changed_types.insert(type);
    }
  }
  const Duration cost = MonotonicNow() - start;
  rest_ = cost < kCheapCheck ? Duration() : std::min<Duration>(cost * kRestFactor, 10s);

  std::erase_if(verdicts_,
                [&](const auto& entry) { return !reading.stamps.contains(entry.first); });
  roots.clear();
  for (const auto& [root, stamp] : reading.stamps) {
    if (NeedsCheck(root, stamp, reading)) roots.push_back(root);
  }
  if (!roots.empty()) TM_TRY(ReadClosely(roots, reading));
  return reading;
}

Status CatalogWatch::ReadWanted(Reading& reading) {
  const std::set<TablePath>& names = tables_.catalog().names;
  TM_ASSIGN(auto listed, ListTables(connection_, names, config_.targets.has_pattern()));
  for (ListedTable& table : listed) {
    if (names.contains(table.path) ||
        (!table.is_partition && config_.targets.MatchesPattern(table.path))) {
      reading.wanted.emplace(table.oid, std::move(table.path));
    }
  }
  return {};
}

bool CatalogWatch::NeedsCheck(Oid root, int64_t stamp, const Reading& reading) const {
  const auto verdict = verdicts_.find(root);
  if (verdict == verdicts_.end() || verdict->second.stamp != stamp) return true;
  const auto found = tables_.catalog().tables.find(root);
  if (found == tables_.catalog().tables.end()) {
    // A problem expires, since a right or a publication can change without the table's stamp.
    return !verdict->second.problem || MonotonicNow() > verdict->second.at + kProblemLifetime;
  }
  const WatchedTable& table = found->second;
  return table.has_gap() || table.lost_column ||
         std::ranges::any_of(table.leaves, &WatchedLeaf::is_adopted) ||
         table.shape.version != verdict->second.version ||
         SumMemberships(table) != verdict->second.memberships ||
         std::ranges::any_of(table.definition.columns, [&](const Attribute& column) {
           return reading.changed_types.contains(column.type_oid);
         });
}

Status CatalogWatch::ReadClosely(const std::vector<Oid>& roots, Reading& reading) {
  TM_ASSIGN(reading.trees, ReadTrees(connection_, roots));
  std::vector<Oid> relations;
  for (const auto& [root, tree] : reading.trees) {
    verdicts_.erase(root);
    if (tree.root.is_partitioned()) relations.push_back(root);
    for (const RelationInfo& leaf : tree.leaves) relations.push_back(leaf.oid);
  }
  TM_ASSIGN(reading.members, ReadMemberships(connection_, config_, relations));
  TM_ASSIGN(reading.definitions,
            ReadDefinitions(connection_, relations, tables_.catalog().with_stored_generated));
  tables_.types().Forget();
  return {};
}

Status CatalogWatch::Judge(Reading& reading, Report& report) {
  CatalogChanges& changes = report.changes;
  changes.left = FindLeaving(reading);
  for (const auto& [root, table] : tables_.catalog().tables) {
    if (std::ranges::binary_search(changes.left, root) || !reading.trees.contains(root)) continue;
    TM_TRY(JudgeStaying(table, reading, report));
  }
  const auto is_gone = [&](const auto& entry) {
    return !tables_.catalog().tables.contains(entry.first);
  };
  std::erase_if(unfit_since_, is_gone);
  std::erase_if(warnings_, is_gone);
  TM_TRY(JudgeJoining(reading, report));

  std::set<Oid> types;
  for (const AlteredTable& altered : changes.altered) AddUserTypes(altered.live, types);
  for (const WatchedTable& table : changes.joined) AddUserTypes(table, types);
  TM_ASSIGN(changes.types, ReadTypeFacts(connection_, types));
  changes.types.merge(reading.types);
  return {};
}

std::optional<Error> CatalogWatch::CheckPublication(const std::optional<PublicationInfo>& live) {
  const FeedCatalog& catalog = tables_.catalog();
  if (catalog.ended_by.empty() && (!live || live->edition != catalog.publication)) {
    FeedCatalog& head = tables_.EditHeader();
    if (!live) {
      head.ended_by = fmt::format("the publication {} was dropped", config_.publication());
    } else if (live->edition.owner == head.publication.owner || !live->publishes_everything) {
      head.ended_by =
          fmt::format("the settings of the publication {} were changed", config_.publication());
    } else {
      head.publication = live->edition;
    }
  }
  if (catalog.ended_by.empty()) return std::nullopt;
  return Unfollowable(catalog.ended_by);
}

// A topic belongs to a name. A renamed table keeps its topic only while the feed wants the old
// name, no other table has the old name, and the feed does not want the new one.
std::vector<Oid> CatalogWatch::FindLeaving(const Reading& reading) const {
  const FeedCatalog& catalog = tables_.catalog();
  std::set<TablePath> taken;
  for (const auto& [root, path] : reading.wanted) {
    if (catalog.names.contains(path)) taken.insert(path);
  }
  std::set<Oid> absorbed;  // Partitions of another of the feed's tables.
  for (const auto& [root, tree] : reading.trees) {
    if (catalog.tables.contains(root) || reading.wanted.contains(root)) {
      absorbed.insert(tree.descendants.begin(), tree.descendants.end());
    }
  }
  std::vector<Oid> leaving;
  for (const auto& [root, table] : catalog.tables) {
    const TablePath& path = table.shape.path;
    const auto wanted = reading.wanted.find(root);
    const bool stays = wanted != reading.wanted.end()
                           ? wanted->second == path
                           : reading.stamps.contains(root) && catalog.names.contains(path) &&
                                 !taken.contains(path);
    if (!stays || absorbed.contains(root)) leaving.push_back(root);
  }
  return leaving;
}

Status CatalogWatch::JudgeStaying(const WatchedTable& table, Reading& reading, Report& report) {
  const TableTree& tree = reading.trees.at(table.root());
  // A failover may have undone the publishing of a new leaf. Nothing depends on that publishing
  // yet, so the leaf is just published again.
  for (size_t index = 0; index < table.leaves.size() && config_.owns_publication(); ++index) {
    const WatchedLeaf& leaf = table.leaves[index];
    if (IsNew(leaf.life) && leaf.membership != 0 &&
        reading.members[leaf.oid].id != leaf.membership) {
      tables_.Edit(table.root()).leaves[index].membership = 0;
    }
  }
  if (const auto problem = FindTrouble(table, reading))
    return NoteTrouble(table, *problem, reading, report);
  unfit_since_.erase(table.root());

  std::set<std::string> defaulted;
  for (const RelationInfo& leaf : tree.leaves) {
    for (const Attribute& column : reading.definitions[leaf.oid].columns) {
      if (column.has_missing_value) defaulted.insert(column.name);
    }
  }
  TM_ASSIGN(WatchedTable live, Describe(tree, reading));
  const bool is_unchanged = IsUnchanged(table, live);
  TM_ASSIGN(AlteredTable altered, Compare(table, std::move(live), defaulted, reading.changed_types,
                                          config_, tables_.types()));
  // Under REPLICA IDENTITY FULL, the stream cannot show that the key was gone for a while.
  altered.change.alters_rows |= tree.root.key_constraint != table.definition.key_constraint &&
                                std::ranges::count(tree.leaves, 'f', &RelationInfo::identity) != 0;
  if (is_unchanged && !altered.restarts && !altered.change.alters_rows) {
    verdicts_[table.root()] = {
        reading.stamps.at(table.root()), table.shape.version, {}, SumMemberships(table)};
  } else {
    report.changes.altered.push_back(std::move(altered));
  }
  return {};
}

// Also notes a gap, after which the table starts over once it has no trouble.
std::optional<Error> CatalogWatch::FindTrouble(const WatchedTable& table, Reading& reading) {
  const TableTree& tree = reading.trees.at(table.root());
  if (const auto gap = table.has_gap() ? std::nullopt : FindGap(table, tree, reading)) {
    LogWarning("{}; so the table will start over, with a truncate and a scan", gap->cause);
    tables_.Edit(table.root()).Apply(TableEvent::kGapFound);
  }
  TableRules rules = Rules();
  warnings_.erase(table.root());
  if (table.has_gap() || tree.root.key_ids != table.definition.key)
    return FindProblem(tree, rules, reading);

  // A partition does not inherit its table's replica identity. Its inserts need no old rows, and
  // the first change that does makes a gap.
  rules.TolerateMissingOldRows();
  TableTree joining{tree.root};
  for (const RelationInfo& leaf : tree.leaves) {
    if (auto problem = rules.OldRowsProblem(leaf))
      warnings_.emplace(table.root(), *std::move(problem));
    const WatchedLeaf* known = table.FindLeaf(leaf.oid);
    if (known == nullptr || IsNew(known->life)) joining.leaves.push_back(leaf);
  }
  return joining.leaves.empty() ? std::nullopt : FindProblem(joining, rules, reading);
}

Status CatalogWatch::NoteTrouble(const WatchedTable& table, const Error& problem, Reading& reading,
                                 Report& report) {
  const Oid root = table.root();
  const TableTree& tree = reading.trees.at(root);
  // An exact copy could refuse the rows, and loses them anyway when the table starts over.
  if (table.life == TableLife::kGapAhead && config_.options.needs.exact_copy)
    tables_.Edit(root).Apply(TableEvent::kGapReached);
  if (tables_.catalog().names.contains(table.shape.path) || !Rules().ShapeProblem(tree)) {
    unfit_since_.erase(root);
  } else if (MonotonicNow() >=
             unfit_since_.try_emplace(root, MonotonicNow()).first->second + kUnfitTimeMax) {
    std::vector<Oid>& left = report.changes.left;
    left.insert(std::ranges::upper_bound(left, root), root);
    return {};
  }
  std::vector<Oid> relations = tree.descendants;
  relations.push_back(root);
  TM_ASSIGN(const auto blockers, FindBlockers(connection_, relations, LockNeed::kPublish));
  report.troubles[root] = {tree.root.sql_name, problem,
                           blockers.empty() ? 0 : blockers.begin()->second};
  return {};
}

std::optional<Error> CatalogWatch::FindGap(const WatchedTable& table, const TableTree& tree,
                                           Reading& reading) const {
  for (const WatchedLeaf& leaf : table.leaves) {
    const auto live = std::ranges::lower_bound(tree.leaves, leaf.oid, {}, &RelationInfo::oid);
    if (live == tree.leaves.end() || live->oid != leaf.oid || leaf.membership == 0) continue;
    if (auto problem = Rules().ShapeProblem(tree.root, *live)) return problem;
    const Membership& member = reading.members[leaf.oid];
    if (member.id == leaf.membership && !member.filtered) continue;
    return Error{fmt::format("{} was taken out of the publication {}, so changes may be missing",
                             live->sql_name, config_.publication())};
  }
  return std::nullopt;
}

Status CatalogWatch::JudgeJoining(Reading& reading, Report& report) {
  const FeedCatalog& catalog = tables_.catalog();
  const auto stays = [&](Oid root) {
    return catalog.tables.contains(root) && !std::ranges::binary_search(report.changes.left, root);
  };
  std::set<TablePath> vacant = catalog.names;
  std::set<std::string_view> topics;
  std::set<Oid> partitions;
  for (const auto& [root, table] : catalog.tables) {
    if (!stays(root)) continue;
    vacant.erase(table.shape.path);
    topics.insert(table.shape.topic);
  }
  for (const auto& [root, tree] : reading.trees) {
    partitions.insert(tree.descendants.begin(), tree.descendants.end());
  }
  std::set<std::string> new_topics;
  std::vector<Error> missing;
  for (const auto& [root, path] : reading.wanted) {
    if (stays(root)) continue;
    const bool is_named = vacant.erase(path) != 0;
    const auto tree = reading.trees.find(root);
    if (tree == reading.trees.end()) {
      missing.push_back(Skipped(verdicts_.at(root).problem.value_or(Error())));
      continue;
    }
    const auto is_held = [&](const RelationInfo& leaf) {
      const WatchedTable* holder = tables_.Find(leaf.oid);
      return holder != nullptr && stays(holder->root()) && !reading.trees.contains(holder->root());
    };
    // Skip a partition whose rows come with those of another of the feed's tables.
    if (partitions.contains(root) || std::ranges::any_of(tree->second.leaves, is_held)) continue;
    std::optional<Error> problem = FindProblem(tree->second, Rules(), reading);
    if (problem && !is_named) verdicts_[root] = {reading.stamps.at(root), 0, problem};
    const std::string topic = config_.options.topics.Of(path);
    if (!problem && (topics.contains(topic) || !new_topics.insert(topic).second)) {
      problem = {fmt::format("{} would have another table's topic", tree->second.root.sql_name),
                 "rename it"};
    }
    if (!problem) {
      TM_ASSIGN(report.changes.joined.emplace_back(), Describe(tree->second, reading));
    } else if (!is_named) {
      missing.push_back(Skipped(*problem));
    } else {
      report.troubles[root] = {tree->second.root.sql_name,
                               problem->In("a new table cannot take its predecessor's place")};
    }
  }
  for (const TablePath& path : vacant)
    missing.push_back(TableIsGone(path.schema + "." + path.name));
  if (MonotonicNow() >= inheritors_due_) {
    inheritors_due_ = MonotonicNow() + std::max<Duration>(rest_, 1s);
    std::set<Oid> watched;
    for (const auto& [root, table] : catalog.tables) watched.insert(root);
    TM_ASSIGN(inheritors_, FindUnwatchedInheritors(connection_, config_.targets, watched));
  }
  missing.insert(missing.end(), inheritors_.begin(), inheritors_.end());
  for (const auto& [root, warning] : warnings_) missing.push_back(warning);
  if (config_.table_status != nullptr) config_.table_status->SetWarnings(missing);
  return {};
}

std::optional<Error> CatalogWatch::FindProblem(const TableTree& tree, const TableRules& rules,
                                               Reading& reading) const {
  Findings findings;
  rules.Inspect(tree, true, findings);
  if (!findings.problems.empty()) return findings.problems.front();
  if (config_.owns_publication()) return std::nullopt;
  return rules.MembershipProblem(tree, reading.members);
}

Result<WatchedTable> CatalogWatch::Describe(const TableTree& tree, Reading& reading) {
  TM_ASSIGN(WatchedTable table,
            DescribeTable(tree, reading.definitions, database_, config_.options, tables_.types()));
  // Our own publication is read again just before the scan, since the feed itself changes it.
  for (WatchedLeaf& leaf : table.leaves) {
    if (!config_.owns_publication()) leaf.membership = reading.members[leaf.oid].id;
  }
  return table;
}

TableRules CatalogWatch::Rules() const {
  return {config_, role_, tables_.catalog().with_stored_generated};
}

}  // namespace tidemark::pg
