#include "source/postgres/catalog/partitions_key.h"

#include <algorithm>

namespace tidemark::pg {
namespace {

// Empty unless all the leaves that have a key have the same one.
std::vector<std::string> CommonKeyOf(const TableTree& tree) {
  std::vector<std::string> key;
  for (const RelationInfo& leaf : tree.leaves) {
    if (key.empty()) key = leaf.key;
    if (!leaf.key.empty() && !std::ranges::is_permutation(leaf.key, key)) return {};
  }
  return key;
}

}  // namespace

Status AdoptPartitionsKeys(Connection& connection, std::map<Oid, TableTree>& trees) {
  for (auto& [oid, tree] : trees) {
    RelationInfo& root = tree.root;
    if (!root.is_partitioned() || !root.key.empty()) continue;
    std::vector<std::string> key = CommonKeyOf(tree);
    if (key.empty()) continue;
    std::vector<Oid> levels = tree.descendants;
    levels.push_back(oid);
    // A table depends on each column that its partition key has, even within an expression.
    TM_ASSIGN(const Rows columns, connection.Query(R"(
        SELECT attname, attnum, attname IN (
          SELECT part.attname FROM pg_depend JOIN pg_attribute part ON part.attrelid = objid AND part.attnum = objsubid
          WHERE classid = 'pg_class'::regclass AND objid = ANY ($2::oid[]) AND deptype = 'i'
            AND refclassid = classid AND refobjid = objid)
        FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum)",
                                                   {std::to_string(oid), OidArray(levels)}));
    std::map<std::string, uint32_t> ids;
    for (int row = 0; row < columns.size(); ++row) {
      const std::string name = columns.Text(row, 0);
      ids[name] = columns.Id(row, 1);
      if (columns.Bool(row, 2) && std::ranges::count(key, name) == 0) key.push_back(name);
    }
    for (const std::string& name : key) root.key_ids.push_back(ids[name]);
    root.key = std::move(key);
    root.key_is_deferrable = std::ranges::any_of(tree.leaves, &RelationInfo::key_is_deferrable);
    root.has_partitions_key = true;
  }
  return {};
}

}  // namespace tidemark::pg
