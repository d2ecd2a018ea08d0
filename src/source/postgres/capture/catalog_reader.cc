#include "source/postgres/capture/catalog_reader.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "pg/query_batch.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr Duration kCheapLook = 10ms;
constexpr int kRestFactor = 20;

// The feeds' interests, and whether some feed has yet to state its own.
std::pair<std::vector<std::shared_ptr<const Interest>>, bool> ReadInterests(
    const Members& members) {
  std::vector<std::shared_ptr<const Interest>> interests;
  for (const Member::State& member : members.States()) interests.push_back(member.interest);
  const bool has_unknown = std::erase(interests, nullptr) > 0;
  return {std::move(interests), has_unknown};
}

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

// The first try reads the log's position along with its other queries, and fails if an interest
// changes meanwhile. Interests may change all the time, so the second try reads the position first,
// and cannot fail that way.
Result<CatalogReader::Reading> CatalogReader::Read(const FactsByTable& known) {
  TM_ASSIGN(std::optional<Reading> reading, TryToRead(known, std::nullopt));
  if (!reading) {
    TM_ASSIGN(const Lsn began, ReadInsertPosition(connection_));
    TM_ASSIGN(reading, TryToRead(known, began));
  }
  TM_CHECK(reading.has_value());
  return *std::move(reading);
}

Result<std::optional<CatalogReader::Reading>> CatalogReader::TryToRead(const FactsByTable& known,
                                                                       std::optional<Lsn> began) {
  Reading reading;
  bool has_unknown_feed = false;
  std::tie(reading.interests, has_unknown_feed) = ReadInterests(members_);
  std::set<Oid> roots;
  for (const auto& [root, facts] : known) roots.insert(root);
  for (const auto& interest : reading.interests)
    roots.insert(interest->roots.begin(), interest->roots.end());
  std::set<Oid> wanted;
  std::set<Oid> suspects;
  std::map<Oid, int64_t> stamps;
  const Instant start = connection_.WorkClock();
  QueryBatch look(connection_);
  Rows session;
  if (role_.empty()) look.Query(session, "SELECT quote_ident(current_user), current_database()");
  look.Add(reading.look.began, [&] { return began ? *began : ReadInsertPosition(connection_); });
  look.Execute("BEGIN ISOLATION LEVEL REPEATABLE READ");
  look.Add(reading.snapshot, [&] { return ReadSnapshot(connection_); });
  look.Add(wanted, [&] { return FindWanted(reading); });
  look.Add(stamps, [&] { return ReadStamps(connection_, {roots.begin(), roots.end()}); });
  look.Add(reading.look.publication,
           [&] { return ReadPublication(connection_, access_.publication); });
  look.Add(suspects, [&] { return FindRetyped(known); });
  TM_TRY(look.Run());
  // A feed relies on a look that began after some position to have its interest of that time.
  if (!began && ReadInterests(members_) != std::pair(reading.interests, has_unknown_feed)) {
    TM_TRY(connection_.Execute("ROLLBACK"));
    return std::nullopt;
  }
  if (role_.empty()) std::tie(role_, database_) = std::pair(session.Text(0, 0), session.Text(0, 1));
  reading.look.role = role_;
  std::vector<Oid> others;
  std::ranges::set_difference(wanted, roots, std::back_inserter(others));
  if (!others.empty()) {
    TM_ASSIGN(auto more, ReadStamps(connection_, others));
    stamps.merge(more);
    roots.insert(others.begin(), others.end());
  }
  const Instant stamped = connection_.WorkClock();
  if (stamped - start >= kCheapLook)
    reading.rest = std::min<Duration>((stamped - start) * kRestFactor, 10s);
  const Instant now = MonotonicNow();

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
    doubts_due_ =
        now + std::clamp<Duration>((connection_.WorkClock() - stamped) * kRestFactor, 500ms, 10s);
  QueryBatch after(connection_);
  after.Execute("COMMIT");
  after.Add(reading.look.ended, [&] { return ReadInsertPosition(connection_); });
  TM_TRY(after.Run());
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
  std::map<Oid, Membership> members;
  std::map<Oid, Definition> definitions;
  std::vector<Inheritor> inheritors;
  QueryBatch batch(connection_);
  batch.Add(members, [&] { return ReadMemberships(connection_, access_, relations); });
  batch.Add(definitions, [&] {
    return ReadDefinitions(connection_, access_, relations, with_stored_generated);
  });
  batch.Add(inheritors, [&] { return ReadInheritors(connection_, roots); });
  TM_TRY(batch.Run());
  std::set<Oid> user_types;
  for (const Oid root : roots) {
    for (const Attribute& column : definitions[root].columns) {
      if (column.type_oid >= kFirstUserOid) user_types.insert(column.type_oid);
    }
  }
  TM_ASSIGN(TypeFacts type_facts, ReadTypeFacts(connection_, user_types));
  types_.Forget();
  TM_TRY(types_.Load(UserTypesOf(definitions)));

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
