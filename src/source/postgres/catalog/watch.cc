#include "source/postgres/catalog/watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>

#include "base/log.h"
#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/changes.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/feed_rules.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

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
         HasColumns(known.shape, live.definition.columns) && HasSameTraits(known.shape, live.shape);
}

// The stream has no truncate of a partition that is sent under its table's name. A new file is the
// only sign of one.
bool MayHideTruncate(const WatchedTable& known, const TableTree& tree,
                     std::map<Oid, Membership>& members) {
  return std::ranges::any_of(tree.leaves, [&](const RelationInfo& leaf) {
    const WatchedLeaf* old = known.FindLeaf(leaf.oid);
    const Oid sent_as = members[leaf.oid].sent_as;
    return old != nullptr && old->filenode != leaf.filenode && sent_as != 0 && sent_as != leaf.oid;
  });
}

}  // namespace

Result<CatalogWatch::Report> CatalogWatch::Check(const CatalogImage& image, Timestamp clock) {
  role_ = image.look.role;
  TM_TRY(relatives_.Look(image));
  Reading reading = Read(image, clock);
  Report report{.obstacle = CheckPublication(image.look.publication)};
  if (!report.obstacle) TM_TRY(Judge(reading, report));
  doubted_.clear();
  for (const auto& [root, trouble] : report.troubles) doubted_.insert(root);
  for (const auto& [root, verdict] : verdicts_) {
    if (verdict.problem) doubted_.insert(root);
  }
  std::erase_if(blockers_, [&](const auto& entry) { return !doubted_.contains(entry.first); });
  return report;
}

CatalogWatch::Reading CatalogWatch::Read(const CatalogImage& image, Timestamp clock) {
  const FeedCatalog& catalog = tables_.catalog();
  Reading reading{image, clock};
  std::vector<const TableFacts*> own;
  for (const auto& [root, facts] : *image.tables) {
    const ListedTable& table = facts->listed;
    const bool matches = !table.is_partition && config_.targets.MatchesPattern(table.path);
    if (catalog.names.contains(table.path) || (matches && !catalog.rules.IsExcluded(root))) {
      reading.wanted.emplace(root, table.path);
    } else if (matches) {
      reading.kept_out.push_back(StaysExcluded(facts->tree.root.sql_name));
    }
    const bool is_known = catalog.tables.contains(root);
    if (is_known) reading.types.insert(facts->type_facts.begin(), facts->type_facts.end());
    if (is_known || reading.wanted.contains(root)) own.push_back(facts.get());
  }
  for (const auto& [type, facts] : reading.types) {
    const auto known = catalog.types.find(type);
    if (known != catalog.types.end() && AltersValues(known->second, facts)) {
      reading.changed_types.insert(type);
    }
  }

  std::erase_if(verdicts_, [&](const auto& entry) {
    return image.Find(entry.first) != entry.second.facts.get();
  });
  for (const TableFacts* facts : own) {
    const Oid root = facts->listed.oid;
    if (!NeedsCheck(root, reading)) continue;
    if (reading.trees.empty()) tables_.types().Forget();
    verdicts_.erase(root);
    reading.trees[root] = facts->tree;
    reading.members.insert(facts->members.begin(), facts->members.end());
    reading.definitions.insert(facts->definitions.begin(), facts->definitions.end());
    tables_.types().Learn(facts->types);
  }
  return reading;
}

bool CatalogWatch::NeedsCheck(Oid root, const Reading& reading) const {
  const auto verdict = verdicts_.find(root);
  if (verdict == verdicts_.end()) return true;
  const auto found = tables_.catalog().tables.find(root);
  if (found == tables_.catalog().tables.end()) return !verdict->second.problem;
  const WatchedTable& table = found->second;
  return table.has_gap() || table.lost_column ||
         std::ranges::any_of(table.leaves, &WatchedLeaf::is_adopted) ||
         table.shape.version != verdict->second.version ||
         SumMemberships(table) != verdict->second.memberships ||
         std::ranges::any_of(table.definition.columns, [&](const Attribute& column) {
           return reading.changed_types.contains(column.type_oid);
         });
}

Status CatalogWatch::Judge(Reading& reading, Report& report) {
  CatalogChanges& changes = report.changes;
  changes.left = FindLeaving(reading);
  TM_TRY(FindRenamed(reading, changes.left));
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

  changes.types = std::move(reading.types);
  for (const WatchedTable& table : changes.joined) {
    const TypeFacts& types = reading.image.Find(table.root())->type_facts;
    changes.types.insert(types.begin(), types.end());
  }
  return {};
}

std::optional<Error> CatalogWatch::CheckPublication(const std::optional<PublicationInfo>& live) {
  const FeedCatalog& catalog = tables_.catalog();
  if (catalog.ended_by.empty() && (!live || live->edition != catalog.publication)) {
    FeedCatalog& head = tables_.EditHeader();
    if (!live) {
      head.ended_by = fmt::format("the publication {} was dropped", config_.publication);
    } else if (live->edition.owner == head.publication.owner || !live->publishes_everything) {
      head.ended_by =
          fmt::format("the settings of the publication {} were changed", config_.publication);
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
                           : reading.image.Find(root) != nullptr && catalog.names.contains(path) &&
                                 !taken.contains(path);
    if (!stays || absorbed.contains(root)) leaving.push_back(root);
  }
  return leaving;
}

// A copy needs no rows to follow a rename. Takes the tables for which it can out of `leaving`.
Status CatalogWatch::FindRenamed(Reading& reading, std::vector<Oid>& leaving) {
  const FeedCatalog& catalog = tables_.catalog();
  const SourceOptions& options = config_.options;
  if (leaving.empty() || config_.copy_reader == nullptr || options.needs.is_shard ||
      options.on_drop != OnRemoval::kEmit || catalog.rules.Applies(config_.rules())) {
    return {};
  }
  std::set<std::string> topics;
  std::set<TablePath> vacated;
  for (const auto& [root, table] : catalog.tables) {
    if (std::ranges::binary_search(leaving, root)) {
      vacated.insert(table.shape.path);
    } else {
      topics.insert(table.shape.topic);
    }
  }
  std::set<TablePath> wanted;
  for (const auto& [root, path] : reading.wanted) wanted.insert(path);
  for (const Oid root : leaving) {
    const WatchedTable& table = catalog.tables.at(root);
    const auto path = reading.wanted.find(root);
    const auto tree = reading.trees.find(root);
    if (path == reading.wanted.end() || tree == reading.trees.end() ||
        tree->second.root.is_partition || FindTrouble(table, reading) || table.has_gap()) {
      continue;
    }
    TM_ASSIGN(const bool can_follow,
              config_.copy_reader->CanRename({.from = table.shape.path,
                                              .to = path->second,
                                              .is_partitioned = table.partitioned,
                                              .has_successor = wanted.contains(table.shape.path),
                                              .has_predecessor = vacated.contains(path->second)},
                                             connection_.stop()));
    if (can_follow && topics.insert(options.topics.Of(path->second)).second)
      reading.renamed.insert(root);
  }
  std::erase_if(leaving, [&](Oid root) { return reading.renamed.contains(root); });
  return {};
}

Status CatalogWatch::JudgeStaying(const WatchedTable& table, Reading& reading, Report& report) {
  const TableTree& tree = reading.trees.at(table.root());
  // A failover may have undone the publishing of a new leaf. Nothing depends on that publishing
  // yet, so the leaf is just published again.
  for (size_t index = 0; index < table.leaves.size() && config_.owns_publication; ++index) {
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
  TM_ASSIGN(Described live, Describe(tree, reading));
  if (const auto misfit = FindMisfit(live.planned))
    return NoteTrouble(table, *misfit, reading, report);
  // As for diff, the first change that lacks its old row makes a gap.
  if (const auto problem = FindOldRowsProblem(config_, tree, live.planned)) {
    if (table.has_gap()) return NoteTrouble(table, *problem, reading, report);
    warnings_.emplace(table.root(), *problem);
  }
  const bool is_unchanged = IsUnchanged(table, live.table);
  TM_ASSIGN(AlteredTable altered, Compare(table, std::move(live.table), live.planned, defaulted,
                                          reading.changed_types, config_, tables_.types()));
  // Under REPLICA IDENTITY FULL, the stream cannot show that the key was gone for a while.
  altered.change.alters_rows |= tree.root.key_constraint != table.definition.key_constraint &&
                                std::ranges::count(tree.leaves, 'f', &RelationInfo::identity) != 0;
  altered.restarts |= config_.options.on_truncate != OnRemoval::kIgnore &&
                      MayHideTruncate(table, tree, reading.members);
  altered.is_renamed = reading.renamed.contains(table.root());
  if (is_unchanged && !altered.is_renamed && !altered.restarts && !altered.change.alters_rows) {
    verdicts_[table.root()] = {
        reading.image.tables->at(table.root()), table.shape.version, {}, SumMemberships(table)};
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
  for (const RelationInfo& leaf : tree.leaves) {
    const std::optional<Error> problem = rules.PartOfKeyProblem(tree.root, leaf);
    if (problem && table.has_gap()) return problem;
    if (problem) warnings_.emplace(table.root(), *problem);
  }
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
  } else if (const Timestamp since = unfit_since_.try_emplace(root, reading.clock).first->second;
             Duration(reading.clock.wall_nanos - since.wall_nanos) >= kUnfitTimeMax) {
    std::vector<Oid>& left = report.changes.left;
    left.insert(std::ranges::upper_bound(left, root), root);
    return {};
  }
  auto& [looked_up, pid] = blockers_[root];
  if (MonotonicNow() >= looked_up + 200ms) {
    std::vector<Oid> relations = tree.descendants;
    relations.push_back(root);
    TM_ASSIGN(const auto blockers, FindBlockers(connection_, relations, LockNeed::kPublish));
    looked_up = MonotonicNow();
    pid = blockers.empty() ? 0 : blockers.begin()->second;
  }
  report.troubles[root] = {tree.root.sql_name, problem, pid};
  return {};
}

std::optional<Error> CatalogWatch::FindGap(const WatchedTable& table, const TableTree& tree,
                                           Reading& reading) const {
  for (const WatchedLeaf& leaf : table.leaves) {
    const auto live = std::ranges::lower_bound(tree.leaves, leaf.oid, {}, &RelationInfo::oid);
    if (live == tree.leaves.end() || live->oid != leaf.oid || leaf.membership == 0) continue;
    if (auto problem = Rules().ShapeProblem(tree.root, *live)) return problem;
    const Membership& member = reading.members[leaf.oid];
    if (member.id == leaf.membership) {
      if (config_.owns_publication) continue;
      if (auto problem = Rules().SentAsProblem(tree.root, *live, member.sent_as)) return problem;
      continue;
    }
    return Error{fmt::format("{} was taken out of the publication {}, so changes may be missing",
                             live->sql_name, config_.publication)};
  }
  return std::nullopt;
}

Status CatalogWatch::JudgeJoining(Reading& reading, Report& report) {
  const FeedCatalog& catalog = tables_.catalog();
  const auto stays = [&](Oid root) {
    return catalog.tables.contains(root) && !std::ranges::binary_search(report.changes.left, root);
  };
  std::set<TablePath> vacant = catalog.names;
  std::set<std::string> topics;
  std::set<Oid> partitions;
  for (const auto& [root, table] : catalog.tables) {
    if (!stays(root)) continue;
    const bool is_renamed = reading.renamed.contains(root);
    const TablePath& path = is_renamed ? reading.wanted.at(root) : table.shape.path;
    vacant.erase(path);
    topics.insert(is_renamed ? config_.options.topics.Of(path) : table.shape.topic);
  }
  for (const auto& [root, tree] : reading.trees) {
    partitions.insert(tree.descendants.begin(), tree.descendants.end());
  }
  std::vector<Error> missing = std::move(reading.kept_out);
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
    Described joining;
    if (!problem) {
      TM_ASSIGN(joining, Describe(tree->second, reading));
      problem = FindMisfit(joining.planned);
    }
    if (!problem) problem = FindOldRowsProblem(config_, tree->second, joining.planned);
    if (problem && !is_named) verdicts_[root] = {reading.image.tables->at(root), 0, problem};
    const std::string topic = config_.options.topics.Of(path);
    if (!problem && !topics.insert(topic).second) {
      problem = {fmt::format("{} would have another table's topic", tree->second.root.sql_name),
                 "rename it"};
    }
    if (!problem) {
      report.changes.joined.push_back(std::move(joining.table));
    } else if (!is_named) {
      missing.push_back(Skipped(*problem));
    } else {
      report.troubles[root] = {tree->second.root.sql_name,
                               problem->In("a new table cannot take its predecessor's place")};
    }
  }
  for (const TablePath& path : vacant)
    missing.push_back(TableIsGone(path.schema + "." + path.name));
  std::vector<Inheritor> inheritors;
  for (const auto& [root, table] : catalog.tables) {
    const TableFacts* facts = reading.image.Find(root);
    if (facts == nullptr) continue;
    std::ranges::copy_if(facts->inheritors, std::back_inserter(inheritors),
                         [&](const Inheritor& one) { return !catalog.tables.contains(one.oid); });
  }
  std::ranges::move(FindUnwatched(inheritors, config_.targets, {}), std::back_inserter(missing));
  for (const auto& [root, warning] : warnings_) missing.push_back(warning);
  if (config_.table_status != nullptr) config_.table_status->SetWarnings(missing);
  return {};
}

std::optional<Error> CatalogWatch::FindProblem(const TableTree& tree, const TableRules& rules,
                                               Reading& reading) const {
  Findings findings;
  rules.Inspect(tree, true, findings);
  if (!findings.problems.empty()) return findings.problems.front();
  if (config_.owns_publication) return std::nullopt;
  return rules.MembershipProblem(tree, reading.members);
}

Result<CatalogWatch::Described> CatalogWatch::Describe(const TableTree& tree, Reading& reading) {
  const std::string& database = reading.image.Find(tree.root.oid)->listed.path.database;
  TM_ASSIGN(WatchedTable table,
            DescribeTable(tree, reading.definitions, database, config_.options, tables_.types()));
  // Our own publication is read again just before the scan, since the feed itself changes it.
  for (WatchedLeaf& leaf : table.leaves) {
    if (!config_.owns_publication) leaf.membership = reading.members[leaf.oid].id;
  }
  // A named table that is renamed keeps its rules with its topic.
  TableVersion shape = table.shape;
  const auto known = tables_.catalog().tables.find(table.root());
  if (known != tables_.catalog().tables.end() && !reading.wanted.contains(table.root()))
    std::tie(shape.path, shape.topic) =
        std::tie(known->second.shape.path, known->second.shape.topic);
  TM_ASSIGN(TableVersion planned, tables_.Preview(shape));
  HideBounds(planned, table);
  return Described{std::move(table), std::move(planned)};
}

TableRules CatalogWatch::Rules() const {
  return {config_, role_, tables_.catalog().with_stored_generated};
}

}  // namespace tidemark::pg
