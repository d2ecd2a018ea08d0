#include "source/postgres/catalog/description.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "pg/money.h"

namespace tidemark::pg {
namespace {

Status PublishLeaves(Connection& connection, const Config& config,
                     std::span<WatchedLeaf* const> leaves) {
  std::vector<Oid> oids;
  for (const WatchedLeaf* leaf : leaves) oids.push_back(leaf->oid);
  TM_ASSIGN(auto members, ReadMemberships(connection, config, oids));
  std::vector<std::string> names;
  for (const WatchedLeaf* leaf : leaves) {
    if (members[leaf->oid].id != 0) continue;
    names.push_back(QuoteTable(leaf->schema, leaf->name));
  }
  if (!names.empty() && config.owns_publication) {
    if (config.options.keyless == Keyless::kInserts)
      TM_TRY(PublishInserts(connection, config.publication, names));
    if (!names.empty()) TM_TRY(Publish(connection, config.publication, names));
    TM_ASSIGN(members, ReadMemberships(connection, config, oids));
  }
  for (WatchedLeaf* leaf : leaves) {
    leaf->membership = members[leaf->oid].id;
    if (leaf->membership != 0) continue;
    return Error{fmt::format("{}.{} has just been replaced", leaf->schema, leaf->name),
                 "try again"};
  }
  return {};
}

}  // namespace

WatchedLeaf DescribeLeaf(const RelationInfo& leaf) {
  return {.oid = leaf.oid,
          .schema = leaf.schema,
          .name = leaf.name,
          .attachment = leaf.attachment,
          .filenode = leaf.filenode,
          .bounds = leaf.bounds};
}

// An amount of money would need its currency, and the other shards may have other fills.
ColumnTraits NeededTraits(const Attribute& attribute, const Type& type,
                          const SourceOptions& options) {
  const ColumnTraits& all = attribute.traits;
  if (options.needs.column_traits)
    return {all.is_required, all.default_kind, all.default_text, all.labels};
  if (!options.needs.exact_copy || options.needs.columnar_copy || options.needs.is_shard) return {};
  constexpr std::array<Oid, 2> kMoney{790, 791};
  const bool has_fill =
      all.has_fill && !HoldsMoney(type) && std::ranges::count(kMoney, attribute.type_oid) == 0;
  return {.is_generated = all.is_generated, .has_fill = has_fill, .fill = has_fill ? all.fill : ""};
}

Result<WatchedTable> DescribeTable(const TableTree& tree, std::map<Oid, Definition>& definitions,
                                   const std::string& database, const SourceOptions& options,
                                   TypeCatalog& types) {
  const RelationInfo& root = tree.root;
  const TablePath path{database, root.schema, root.name};
  WatchedTable table{.name = root.sql_name,
                     .partitioned = root.is_partitioned(),
                     .shape = {.table_id = root.oid,
                               .topic = options.topics.Of(path),
                               .path = path,
                               .is_key_deferrable = root.key_is_deferrable},
                     .definition = definitions[root.oid]};
  table.definition.key = root.key_ids;
  table.definition.key_constraint = root.key_constraint;
  table.shape.columns.reserve(table.definition.columns.size());
  for (const Attribute& attribute : table.definition.columns) {
    Column& column = table.shape.columns.emplace_back(attribute.ToColumn());
    if (column.type_oid >= kFirstUserOid) {
      TM_ASSIGN(column.type, types.Get(column.type_oid, column.type_modifier));
    }
    column.traits = NeededTraits(attribute, column.type, options);
  }
  for (const Attribute& attribute : table.definition.virtual_columns) {
    if (options.virtual_columns == VirtualColumns::kNull)
      table.shape.null_columns.push_back(attribute.ToColumn());
  }
  for (const uint32_t id : root.key_ids) {
    const auto column = std::ranges::find(table.shape.columns, id, &Column::id);
    if (column == table.shape.columns.end()) {
      return Error{
          fmt::format("the log lacks a column of the key of {}", table.name),
          "have the publication list that column; if the table has just been altered, try again"};
    }
    table.shape.key.push_back(column - table.shape.columns.begin());
  }
  for (const RelationInfo& leaf : tree.leaves) {
    table.leaves.push_back(DescribeLeaf(leaf));
  }
  return table;
}

Result<FeedCatalog> DescribeNewFeed(Connection& connection, const Config& config,
                                    const Inspection& inspection) {
  TM_ASSIGN(auto definitions, ReadDefinitionsOf(connection, config, inspection));
  FeedCatalog catalog{.with_stored_generated = inspection.with_stored_generated,
                      .names = inspection.names,
                      .streams_only_own = config.owns_publication && config.owns_slot};
  TypeCatalog types(connection);
  TM_TRY(types.Load(UserTypesOf(definitions)));
  std::set<Oid> user_types;
  std::set<std::string> topics;
  for (const TableTree& tree : inspection.trees) {
    TM_ASSIGN(WatchedTable table,
              DescribeTable(tree, definitions, inspection.database, config.options, types));
    if (!topics.insert(table.shape.topic).second) {
      return config.options.topics.Clash(table.shape.topic);
    }
    for (WatchedLeaf& leaf : table.leaves) {
      if (config.options.initial_scan != InitialScan::kNo) leaf.Apply(TableEvent::kScanOwed);
    }
    for (const Attribute& column : table.definition.columns) {
      if (column.type_oid >= kFirstUserOid) user_types.insert(column.type_oid);
    }
    catalog.tables.emplace(tree.root.oid, std::move(table));
  }
  TM_ASSIGN(catalog.types, ReadTypeFacts(connection, user_types));
  return catalog;
}

std::vector<Oid> RootsOf(const FeedCatalog& catalog) {
  std::vector<Oid> roots;
  roots.reserve(catalog.tables.size());
  for (const auto& [root, table] : catalog.tables) roots.push_back(root);
  return roots;
}

std::vector<Oid> PartitionedOf(const FeedCatalog& catalog) {
  std::vector<Oid> roots;
  for (const auto& [root, table] : catalog.tables) {
    if (table.partitioned) roots.push_back(root);
  }
  return roots;
}

std::vector<Oid> RelationsOf(const FeedCatalog& catalog) {
  std::vector<Oid> relations = PartitionedOf(catalog);
  for (const auto& [root, table] : catalog.tables) {
    for (const WatchedLeaf& leaf : table.leaves) relations.push_back(leaf.oid);
  }
  return relations;
}

std::vector<FeedTable> FeedTablesOf(const FeedCatalog& catalog) {
  std::vector<FeedTable> tables;
  for (const auto& [root, table] : catalog.tables) {
    const auto& [database, schema, name] = table.shape.path;
    tables.push_back({root, {{database, schema, name}}, table.shape.topic});
  }
  return tables;
}

Status CheckDistinct(const FeedCatalog& catalog) {
  std::set<Oid> leaves;
  std::set<std::string> topics;
  for (const auto& [root, table] : catalog.tables) {
    for (const WatchedLeaf& leaf : table.leaves) {
      if (!leaves.insert(leaf.oid).second) return AlreadyWatched(table.name);
    }
    if (!topics.insert(table.shape.topic).second) {
      return Error{fmt::format("two tables would have the topic {}", table.shape.topic),
                   "drop the other one from the feed, or give this one a feed of its own"};
    }
  }
  return {};
}

Status PublishTables(Connection& connection, const Config& config,
                     const std::vector<WatchedTable*>& tables) {
  std::vector<WatchedLeaf*> leaves;
  std::vector<Oid> roots;
  for (WatchedTable* table : tables) {
    if (table->partitioned) roots.push_back(table->root());
    for (WatchedLeaf& leaf : table->leaves) {
      if (leaf.is_unpublished()) leaves.push_back(&leaf);
    }
  }
  for (std::span rest(leaves); !rest.empty();) {
    const size_t count = std::min(rest.size(), kTablesPerTransaction);
    TM_TRY(PublishLeaves(connection, config, rest.first(count)));
    rest = rest.subspan(count);
  }
  return config.owns_publication ? PublishRoots(connection, config.publication, roots) : Status();
}

}  // namespace tidemark::pg
