#include "source/postgres/catalog/new_partition.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <vector>

#include "source/postgres/admin/publication.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/queries.h"
#include "spec/source_options.h"

namespace tidemark::pg {
namespace {

bool HasAttributes(const auto& columns, const Relation& relation) {
  return std::ranges::is_permutation(
      columns, relation.attributes,
      [](const auto& a, const auto& b) { return a.name == b.name && a.type_oid == b.type_oid; });
}

// The catalog no longer says whose partition the relation was, so this finds a table only if
// exactly one has the relation's columns.
Result<std::optional<NewPartition>> FindFormerTable(Connection& connection,
                                                    const FeedCatalog& catalog,
                                                    const Relation& relation) {
  std::vector<Oid> roots = PartitionedOf(catalog);
  TM_ASSIGN(auto live, ReadDefinitions(connection, roots, catalog.with_stored_generated));
  std::erase_if(roots, [&](Oid root) {
    return !HasAttributes(catalog.tables.at(root).shape.columns, relation) &&
           !HasAttributes(live[root].columns, relation);
  });
  if (roots.size() != 1) return std::optional<NewPartition>();
  return std::optional(NewPartition{roots.front(), {relation.oid, relation.schema, relation.name}});
}

}  // namespace

Result<std::optional<NewPartition>> FindNewPartition(Connection& connection, const Config& config,
                                                     const FeedCatalog& catalog,
                                                     const Relation& relation) {
  // For the relation and each of its ancestors: whether it has been a partition since its creation,
  // and whether the publication would include it even if it were not a partition.
  TM_ASSIGN(
      const Rows line,
      connection.Query(
          fmt::format(R"(
      SELECT relid::oid, (SELECT xmin FROM pg_inherits WHERE inhrelid = relid)
                       = (SELECT xmin FROM pg_attribute WHERE attrelid = relid AND attnum = -1),
             puballtables OR {}
               OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = relid)
      FROM pg_partition_ancestors($1::oid) WITH ORDINALITY line(relid, place), pg_publication p
      WHERE pubname = $2 ORDER BY place)",
                      connection.server_version() < 150000
                          ? "false"
                          : "EXISTS (SELECT FROM pg_publication_namespace WHERE pnpubid = p.oid)"),
          {std::to_string(relation.oid), config.publication()}));
  bool is_sure = true;
  for (int row = 0; row < line.size(); ++row) {
    const Oid member = line.Id(row, 0);
    if (!catalog.tables.contains(member)) {
      is_sure &= line.Bool(row, 1) ||
                 (config.owns_publication() ? catalog.streams_only_own : !line.Bool(row, 2));
      continue;
    }
    TM_ASSIGN(auto trees, ReadTrees(connection, {member}));
    const std::vector<RelationInfo>& leaves = trees[member].leaves;
    const auto leaf = std::ranges::find(leaves, relation.oid, &RelationInfo::oid);
    if (leaf == leaves.end()) break;
    if (!is_sure) return std::optional<NewPartition>();
    TM_ASSIGN(auto published, ReadMemberships(connection, config, {leaf->oid}));
    NewPartition found{member, DescribeLeaf(*leaf)};
    found.leaf.membership = published[leaf->oid].id;
    return std::optional(std::move(found));
  }
  // An exact copy keeps no history, and would only have to remove a former partition's rows again.
  if (!catalog.streams_only_own ||
      (config.options.needs.exact_copy && config.options.on_drop != OnRemoval::kIgnore)) {
    return std::optional<NewPartition>();
  }
  return FindFormerTable(connection, catalog, relation);
}

}  // namespace tidemark::pg
