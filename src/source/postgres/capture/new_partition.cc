#include "source/postgres/capture/new_partition.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <utility>

namespace tidemark::pg {
namespace {

// A table may be listed twice, with its older facts too.
using Candidates = std::vector<const TableFacts*>;

bool HasColumnsOf(const Relation& relation, const TableFacts& table) {
  return std::ranges::is_permutation(table.DefinitionOf(table.listed.oid).columns,
                                     relation.attributes, [](const auto& a, const auto& b) {
                                       return a.name == b.name && a.type_oid == b.type_oid &&
                                              a.type_modifier == b.type_modifier;
                                     });
}

// The table that a partition is named after, or zero. One in its schema comes first, and then the
// one with the longest name.
Oid FindNamesake(std::string_view schema, std::string_view name, const Candidates& candidates) {
  std::pair<bool, size_t> best;
  Oid found = 0;
  for (const TableFacts* facts : candidates) {
    const RelationInfo& table = facts->tree.root;
    if (!IsNamedAfter(name, table)) continue;
    const std::pair rank(table.schema == schema, table.name.size());
    if (rank > best) {
      best = rank;
      found = table.oid;
    } else if (rank == best && table.oid != found) {
      found = 0;
    }
  }
  return found;
}

// Whether each partition that the tables are known to have is named after its own table.
bool NamesTellApart(const Candidates& candidates) {
  return std::ranges::all_of(candidates, [&](const TableFacts* facts) {
    return std::ranges::all_of(facts->tree.leaves, [&](const RelationInfo& leaf) {
      return FindNamesake(leaf.schema, leaf.name, candidates) == facts->listed.oid;
    });
  });
}

}  // namespace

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

std::vector<Oid> FindFormerTables(const Relation& relation, const FactsByTable& latest,
                                  const FactsByTable& settled) {
  Candidates alike;
  Candidates altered;  // These may have had the relation's columns between the two images.
  for (const FactsByTable* tables : {&latest, &settled}) {
    for (const auto& [root, facts] : *tables) {
      const auto is_published = [](const auto& member) { return member.second.id != 0; };
      if (!facts->tree.root.is_partitioned() || std::ranges::none_of(facts->members, is_published))
        continue;
      if (HasColumnsOf(relation, *facts)) alike.push_back(facts.get());
      const auto before = settled.find(root);
      if (before != settled.end() &&
          before->second->DefinitionOf(root) != facts->DefinitionOf(root))
        altered.push_back(facts.get());
    }
  }
  const Candidates& candidates = alike.empty() ? altered : alike;
  const Oid named = FindNamesake(relation.schema, relation.name, candidates);
  if (named != 0 && NamesTellApart(candidates)) return {named};
  std::set<Oid> roots;
  for (const TableFacts* facts : candidates) roots.insert(facts->listed.oid);
  return {roots.begin(), roots.end()};
}

bool IsNamedAfter(std::string_view name, const RelationInfo& table) {
  return name.starts_with(table.name + '_');
}

}  // namespace tidemark::pg
