#include "source/postgres/stream/column_proof.h"

#include <algorithm>

namespace tidemark::pg {
namespace {

// With no later definition, only the very columns that were last known are trusted.
bool IsAsLastKnown(const Relation& relation, const WatchedTable& table, const TableFacts* facts) {
  const auto places = PlacesOf(table.shape, relation);
  if (!places || std::ranges::is_sorted(*places)) return places.has_value();
  return facts != nullptr && relation.oid != table.root() &&
         std::ranges::equal(facts->DefinitionOf(relation.oid).columns, relation.attributes, {},
                            &Attribute::name, &Relation::Attribute::name);
}

}  // namespace

// The nearer a definition is to the change, the more it proves, but finding one in the log costs
// most, so that comes last.
Result<ColumnProof::Verdict> ColumnProof::Prove(const WatchedTable& table, const Relation& relation,
                                                const std::set<uint32_t>& needed,
                                                const Begin& open) {
  const Oid root = table.root();
  Verdict verdict{.is_gone = true};
  const auto is_proven_by = [&](const std::map<Oid, Definition>& later) {
    if (!later.contains(root) || !later.contains(relation.oid)) return false;
    verdict = {ProveColumnIds(relation, table, later.at(root), later.at(relation.oid), needed)};
    return verdict.ids.has_value();
  };
  const CatalogImage& image = catalog_.Best();
  const TableFacts* facts = image.Find(root);
  if (facts != nullptr && image.look.began > open.commit_lsn && is_proven_by(facts->definitions))
    return verdict;
  TM_ASSIGN(const auto live, ReadLive(root, relation.oid, open.xid));
  if (is_proven_by(live)) return verdict;
  const TableFacts* logged = catalog_.logged().Find(root);
  const FeedLog::LaterFacts later = log_.FactsAfter(open.commit_lsn, root);
  if (later.are_unchanged && logged != nullptr && is_proven_by(logged->definitions)) return verdict;
  for (const auto& found : later.found) {
    if (is_proven_by(found->definitions)) return verdict;
  }
  if (verdict.is_gone && IsAsLastKnown(relation, table, logged)) {
    verdict.ids.emplace();
    for (const Relation::Attribute& sent : relation.attributes)
      verdict.ids->push_back(table.shape.columns[table.shape.FindColumn(sent.name).value_or(0)].id);
  } else if (verdict.is_gone && live.contains(root)) {
    verdict.ids = IdsOfFormerPartition(relation, table, live.at(root), needed);
  }
  return verdict;
}

Result<std::map<Oid, Definition>> ColumnProof::ReadLive(Oid root, Oid relation, uint32_t xid) {
  Connection& connection = tables_.connection();
  TM_TRY(AwaitVisible(connection, {xid}));
  TM_ASSIGN(auto definitions, ReadDefinitions(connection, tables_.config(), {root, relation},
                                              tables_.catalog().with_stored_generated));
  if (relation == root) return definitions;
  TM_ASSIGN(const Rows attached,
            connection.Query("SELECT FROM pg_partition_ancestors($1::oid) WHERE relid = $2::oid",
                             {std::to_string(relation), std::to_string(root)}));
  if (attached.size() == 0) definitions.erase(relation);
  return definitions;
}

}  // namespace tidemark::pg
