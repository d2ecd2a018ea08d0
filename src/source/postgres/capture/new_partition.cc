#include "source/postgres/capture/new_partition.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/log.h"

namespace tidemark::pg {

Result<Announcement> FindSureOwners(Connection& connection, const Access& access, Oid relation,
                                    const std::vector<Oid>& tables, bool is_stranger) {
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
          {std::to_string(relation), access.publication}));
  Announcement sure;
  for (int row = 0; row < line.size(); ++row) {
    if (std::ranges::count(tables, line.Id(row, 0)) != 0) sure.owners.push_back(line.Id(row, 0));
    if (!line.Bool(row, 1) && (access.owns_publication ? !is_stranger : line.Bool(row, 2))) break;
  }
  return sure;
}

Announcement FindFormerTable(const Relation& relation, const FactsByTable& latest,
                             const FactsByTable& settled) {
  const auto is_same = [](const auto& a, const auto& b) {
    return a.name == b.name && a.type_oid == b.type_oid;
  };
  std::set<Oid> roots;
  for (const FactsByTable* tables : {&latest, &settled}) {
    for (const auto& [root, facts] : *tables) {
      const auto is_published = [](const auto& member) { return member.second.id != 0; };
      if (facts->tree.root.is_partitioned() && std::ranges::any_of(facts->members, is_published) &&
          std::ranges::is_permutation(facts->DefinitionOf(root).columns, relation.attributes,
                                      is_same)) {
        roots.insert(root);
      }
    }
  }
  if (roots.size() > 1) {
    LogWarning(
        "the changes of {}.{} are skipped: it is gone, and {} watched tables have its columns",
        relation.schema, relation.name, roots.size());
  }
  return roots.size() == 1 ? Announcement{{*roots.begin()}, true} : Announcement();
}

}  // namespace tidemark::pg
