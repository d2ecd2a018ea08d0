#include "source/postgres/capture/catalog_reader.h"

#include <algorithm>
#include <utility>

#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheapLook = 10ms;
constexpr int kRestFactor = 20;

// Only the partitions that are older than a column have its fill.
void TakeFillsOfLeaves(Oid root, std::map<Oid, Definition>& definitions) {
  for (Attribute& column : definitions[root].columns) {
    std::set<std::pair<bool, std::string>> fills;
    for (const auto& [relation, definition] : definitions) {
      const auto own = std::ranges::find(definition.columns, column.name, &Attribute::name);
      if (own != definition.columns.end() && own->has_missing_value)
        fills.emplace(own->traits.has_fill, own->traits.fill);
    }
    if (fills.size() == 1) std::tie(column.traits.has_fill, column.traits.fill) = *fills.begin();
  }
}

}  // namespace

Result<CatalogReader::Reading> CatalogReader::Read(const FactsByTable& known) {
  if (role_.empty()) {
    TM_ASSIGN(const Rows session,
              connection_.Query("SELECT quote_ident(current_user), current_database()"));
    role_ = session.Text(0, 0);
    database_ = session.Text(0, 1);
  }
  Reading reading{.look = {.role = role_}};
  // A feed relies on a look that began after some position to have its interest of that time.
  TM_ASSIGN(reading.look.began, ReadInsertPosition(connection_));
  bool has_unknown_feed = false;
  for (const Member::State& member : members_.States()) {
    has_unknown_feed |= member.interest == nullptr;
    if (member.interest != nullptr) reading.interests.push_back(member.interest);
  }
  TM_ASSIGN(reading.snapshot, ReadSnapshot(connection_, "BEGIN ISOLATION LEVEL REPEATABLE READ;"));

  const Instant start = MonotonicNow();
  TM_ASSIGN(const std::set<Oid> wanted, FindWanted(reading));
  std::set<Oid> roots = wanted;
  for (const auto& [root, facts] : known) roots.insert(root);
  TM_ASSIGN(auto stamps, ReadStamps(connection_, {roots.begin(), roots.end()}));
  TM_ASSIGN(reading.look.publication, ReadPublication(connection_, access_.publication));
  TM_ASSIGN(std::set<Oid> suspects, FindRetyped(known));
  const Instant now = MonotonicNow();
  if (now - start >= kCheapLook)
    reading.rest = std::min<Duration>((now - start) * kRestFactor, 10s);

  const PublicationInfo publication = reading.look.publication.value_or(PublicationInfo());
  const std::pair edition(publication.edition.xmin, publication.schemas);
  if (std::exchange(publication_, edition) != edition) stamps_.clear();
  const bool checks_doubts = now >= doubts_due_;
  for (const auto& interest : reading.interests) {
    if (checks_doubts) suspects.insert(interest->doubted.begin(), interest->doubted.end());
  }
  std::vector<Oid> changed;
  for (const Oid root : roots) {
    const auto stamp = stamps.find(root);
    if (stamp == stamps.end()) {
      if (known.contains(root)) reading.dropped.insert(root);
    } else if (!wanted.contains(root) && !has_unknown_feed) {
      reading.unwanted.insert(root);
      stamps.erase(stamp);
    } else if (const auto old = stamps_.find(root);
               old == stamps_.end() || old->second != stamp->second || suspects.contains(root)) {
      changed.push_back(root);
    }
  }
  if (!changed.empty()) TM_TRY(ReadFacts(changed, reading));
  if (checks_doubts && !changed.empty())
    doubts_due_ = now + std::clamp<Duration>((MonotonicNow() - now) * kRestFactor, 500ms, 10s);
  TM_ASSIGN(reading.look.ended, ReadInsertPosition(connection_, "COMMIT;"));
  stamps_ = std::move(stamps);
  return reading;
}

Result<std::set<Oid>> CatalogReader::FindWanted(const Reading& reading) {
  std::set<Oid> wanted;
  std::set<TablePath> names;
  std::vector<const Targets*> patterns;
  for (const auto& interest : reading.interests) {
    const Targets& targets = interest->targets;
    wanted.insert(interest->roots.begin(), interest->roots.end());
    wanted.insert(interest->remembered.begin(), interest->remembered.end());
    names.insert(interest->names.begin(), interest->names.end());
    const auto is_same = [&](const Targets* other) { return *other == targets; };
    if (targets.has_pattern() && std::ranges::none_of(patterns, is_same))
      patterns.push_back(&targets);
  }
  TM_ASSIGN(const auto listed, ListTables(connection_, names, !patterns.empty()));
  for (const ListedTable& table : listed) {
    const auto matches = [&](const Targets* targets) {
      return targets->MatchesPattern(table.path) || targets->Excludes(table.path);
    };
    if (names.contains(table.path) ||
        (!table.is_partition && std::ranges::any_of(patterns, matches)))
      wanted.insert(table.oid);
  }
  return wanted;
}

// The tables with a column whose type has changed, which leaves no trace in their stamps.
Result<std::set<Oid>> CatalogReader::FindRetyped(const FactsByTable& known) {
  std::set<Oid> types;
  for (const auto& [root, facts] : known) {
    for (const auto& [type, lines] : facts->type_facts) types.insert(type);
  }
  TM_ASSIGN(TypeFacts live, ReadTypeFacts(connection_, types));
  std::set<Oid> retyped;
  for (const auto& [root, facts] : known) {
    for (const auto& [type, lines] : facts->type_facts) {
      if (live[type] != lines) retyped.insert(root);
    }
  }
  return retyped;
}

Status CatalogReader::ReadFacts(const std::vector<Oid>& roots, Reading& reading) {
  TM_ASSIGN(auto trees, ReadTrees(connection_, roots));
  std::set<Oid> distinct(roots.begin(), roots.end());
  for (const auto& [root, tree] : trees) {
    for (const RelationInfo& leaf : tree.leaves) distinct.insert(leaf.oid);
  }
  const std::vector relations(distinct.begin(), distinct.end());
  const bool with_stored_generated =
      reading.look.publication && reading.look.publication->with_stored_generated;
  TM_ASSIGN(auto members, ReadMemberships(connection_, access_, relations));
  TM_ASSIGN(auto definitions,
            ReadDefinitions(connection_, access_, relations, with_stored_generated));
  TM_ASSIGN(const auto inheritors, ReadInheritors(connection_, roots));
  std::set<Oid> user_types;
  for (const Oid root : roots) {
    for (const Attribute& column : definitions[root].columns) {
      if (column.type_oid >= kFirstUserOid) user_types.insert(column.type_oid);
    }
  }
  TM_ASSIGN(TypeFacts type_facts, ReadTypeFacts(connection_, user_types));
  types_.Forget();

  for (auto& [root, tree] : trees) {
    TableFacts& facts = reading.facts.emplace_back();
    facts.listed = {root, {database_, tree.root.schema, tree.root.name}, tree.root.is_partition};
    const auto add = [&](Oid relation) {
      facts.definitions[relation] = definitions[relation];
      facts.members[relation] = members[relation];
    };
    add(root);
    for (const RelationInfo& leaf : tree.leaves) add(leaf.oid);
    if (tree.root.is_partitioned()) TakeFillsOfLeaves(root, facts.definitions);
    for (const Attribute& column : definitions[root].columns) {
      if (column.type_oid < kFirstUserOid) continue;
      TM_ASSIGN(const Type type, types_.Get(column.type_oid, column.type_modifier));
      facts.types[{column.type_oid, column.type_modifier}] = type;
      facts.type_facts[column.type_oid] = type_facts[column.type_oid];
    }
    for (const Inheritor& inheritor : inheritors) {
      if (inheritor.parent == root) facts.inheritors.push_back(inheritor);
    }
    facts.tree = std::move(tree);
  }
  return {};
}

}  // namespace tidemark::pg
