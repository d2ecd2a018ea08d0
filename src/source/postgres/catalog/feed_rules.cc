#include "source/postgres/catalog/feed_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "source/postgres/catalog/bounds.h"
#include "source/postgres/catalog/description.h"
#include "source/postgres/catalog/table_set.h"

namespace tidemark::pg {
namespace {

bool PassesRulesOn(const Config& config, const FeedCatalog& catalog, const RelationInfo& root) {
  return root.is_partitioned() && config.options.rules.query.empty() &&
         !catalog.rules.Find(root.oid)->rules.empty();
}

}  // namespace

TableVersion OutlineOf(Oid relation, const std::map<Oid, Definition>& definitions) {
  TableVersion outline{.table_id = relation};
  if (!definitions.contains(relation)) return outline;
  for (const Attribute& column : definitions.at(relation).columns)
    outline.columns.push_back(column.ToColumn());
  return outline;
}

Result<Rulebook::Subject> SubjectOf(Connection& connection, const Config& config,
                                    const FeedCatalog& catalog, TypeCatalog& types,
                                    const TableVersion& shape) {
  Rulebook::Subject subject{.is_named = catalog.names.contains(shape.path)};
  TM_ASSIGN(subject.table, WithTypes(shape, types));
  if (catalog.rules.HasCondition(config.rules(), subject))
    TM_TRY(ReadCollations(connection, subject.table));
  return subject;
}

Result<std::map<Oid, LiveTable>> ReadLiveTables(Connection& connection, const Config& config,
                                                const FeedCatalog& catalog, TypeCatalog& types) {
  const std::vector<Oid> roots = RootsOf(catalog);
  TM_ASSIGN(auto trees, ReadTrees(connection, roots));
  TM_ASSIGN(const auto definitions,
            ReadDefinitions(connection, config, roots, catalog.with_stored_generated));
  std::map<Oid, LiveTable> tables;
  for (auto& [root, tree] : trees) {
    TableVersion shape = catalog.tables.at(root).shape;
    shape.columns = OutlineOf(root, definitions).columns;
    shape.key.clear();
    for (Column& column : shape.columns) {
      TM_ASSIGN(column.type, types.Get(column.type_oid, column.type_modifier));
    }
    for (const std::string& name : tree.root.key) {
      if (const auto position = shape.FindColumn(name)) shape.key.push_back(*position);
    }
    TM_ASSIGN(tables[root].subject, SubjectOf(connection, config, catalog, types, shape));
    tables[root].tree = std::move(tree);
  }
  return tables;
}

std::optional<Error> FindOldRowsProblem(const Config& config, const TableTree& tree,
                                        const TableVersion& planned) {
  const auto leaf = std::ranges::find_if(
      tree.leaves, [](const RelationInfo& one) { return one.identity != 'f'; });
  if (!planned.needs_old_rows || !config.streams() || leaf == tree.leaves.end())
    return std::nullopt;
  const std::string full =
      leaf->virtual_columns.empty()
          ? fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", leaf->sql_name)
          : "drop its virtual columns, so that it can log them;";
  if (!planned.plan->is_view) {
    return Error{
        fmt::format("cdc_prev needs whole old rows, which {} does not log", leaf->sql_name), full};
  }
  return Error{fmt::format("a WHERE on other columns than the key needs whole old rows, which {} "
                           "does not log, to tell when a row stops matching",
                           leaf->sql_name),
               full + (config.options.needs.exact_copy
                           ? " or filter by the key alone"
                           : " or add filter='events', and such a row stays downstream")};
}

bool NoteRelatives(const Config& config, const ListedTable& listed, const TableTree& tree,
                   const std::map<Oid, Definition>& definitions, FeedCatalog& catalog) {
  Rulebook& book = catalog.rules;
  const auto member = catalog.tables.find(listed.oid);
  const bool is_named =
      catalog.names.contains(listed.path) ||
      (member != catalog.tables.end() && catalog.names.contains(member->second.shape.path));
  bool is_news = false;
  if (!is_named && (book.IsExcluded(listed.oid) || config.targets.Excludes(listed.path))) {
    is_news = book.SetExcluded(config.rules(), listed.oid, true, listed.is_partition);
    for (const Oid partition : tree.descendants)
      is_news |= book.SetExcluded(config.rules(), partition, true, true);
    return is_news;
  }
  if (!book.Applies(config.rules())) return false;
  Rulebook::Subject subject{OutlineOf(listed.oid, definitions), is_named};
  if (member == catalog.tables.end()) {
    subject.table.path = listed.path;
    if (!listed.is_partition && (is_named || config.targets.MatchesPattern(listed.path)))
      is_news = book.NoteSkipped(config.rules(), subject);
  } else if (member->second.has_gap()) {
    subject.table.path = member->second.shape.path;
    subject.is_named = catalog.names.contains(subject.table.path);
    is_news = book.NoteMasked(config.rules(), subject);
  }
  if (!PassesRulesOn(config, catalog, tree.root)) return is_news;
  for (const Oid partition : tree.descendants)
    is_news |= book.PassOn(subject.table, OutlineOf(partition, definitions));
  return is_news;
}

Result<std::vector<TablePath>> NoteLiveRelatives(Connection& connection, const Config& config,
                                                 FeedCatalog& catalog) {
  std::map<Oid, ListedTable> concerned;
  for (const auto& [root, table] : catalog.tables) {
    if (table.partitioned && catalog.rules.Applies(config.rules()))
      concerned[root] = {root, table.shape.path};
  }
  if (!config.targets.excluded.empty()) {
    TM_ASSIGN(const auto listed, ListTables(connection, {}, true));
    for (const ListedTable& table : listed) {
      if (config.targets.Excludes(table.path)) concerned[table.oid] = table;
    }
  }
  std::vector<TablePath> excluded;
  if (concerned.empty()) return excluded;
  std::vector<Oid> relations;
  relations.reserve(concerned.size());
  for (const auto& [root, table] : concerned) relations.push_back(root);
  TM_ASSIGN(const auto trees, ReadTrees(connection, relations));
  for (const auto& [root, tree] : trees) {
    if (PassesRulesOn(config, catalog, tree.root))
      relations.insert(relations.end(), tree.descendants.begin(), tree.descendants.end());
  }
  TM_ASSIGN(const auto definitions,
            ReadDefinitions(connection, config, relations, catalog.with_stored_generated));
  for (const auto& [root, tree] : trees) {
    NoteRelatives(config, concerned.at(root), tree, definitions, catalog);
    if (catalog.rules.IsExcluded(root)) excluded.push_back(concerned.at(root).path);
  }
  return excluded;
}

Result<std::vector<TablePath>> BindNewFeed(Connection& connection, const Config& config,
                                           FeedCatalog& catalog) {
  const StatedRules stated = config.rules();
  if (config.options.cursor) {
    TM_TRY(NoteLiveRelatives(connection, config, catalog));
    std::erase_if(catalog.tables,
                  [&](const auto& entry) { return catalog.rules.IsExcluded(entry.first); });
  }
  TypeCatalog types(connection);
  std::map<Oid, LiveTable> live;
  if (config.options.cursor && stated.any()) {
    TM_ASSIGN(live, ReadLiveTables(connection, config, catalog, types));
  }
  for (auto& [root, table] : catalog.tables) {
    if (!stated.any()) break;
    TM_ASSIGN(const auto subject, SubjectOf(connection, config, catalog, types, table.shape));
    const auto now = live.find(root);
    if (now != live.end()) {
      TableVersion& today = now->second.subject.table;
      today.path = {today.path.database, now->second.tree.root.schema, now->second.tree.root.name};
      catalog.rules.LearnAhead(stated, subject, today);
    }
    const TableVersion planned = catalog.rules.Learn(stated, subject);
    HideBounds(planned, table);
    if (now == live.end()) continue;
    if (auto problem = FindOldRowsProblem(config, now->second.tree, planned)) return *problem;
  }
  return NoteLiveRelatives(connection, config, catalog);
}

Status CheckReleasedQuery(Connection& connection, const Config& config,
                          const FeedCatalog& catalog) {
  if (catalog.rules.is_begun() || config.options.rules.query.empty()) return {};
  TypeCatalog types(connection);
  TM_ASSIGN(const auto trees, ReadTrees(connection, RootsOf(catalog)));
  for (const auto& [root, tree] : trees) {
    TM_ASSIGN(auto subject,
              SubjectOf(connection, config, catalog, types, catalog.tables.at(root).shape));
    const TableVersion planned = catalog.rules.Preview(config.rules(), std::move(subject));
    if (auto problem = FindOldRowsProblem(config, tree, planned)) return *problem;
  }
  return {};
}

}  // namespace tidemark::pg
