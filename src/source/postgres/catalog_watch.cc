#include "source/postgres/catalog_watch.h"

#include <algorithm>
#include <set>

#include <fmt/format.h>
#include "base/log.h"

namespace tidemark::pg {

Result<FeedCatalog> DescribeNewFeed(Connection& connection, const Config& config,
                                    const Inspection& inspection) {
  std::vector<Oid> roots;
  roots.reserve(inspection.trees.size());
  for (const TableTree& tree : inspection.trees) roots.push_back(tree.root.oid);
  TM_ASSIGN(auto columns, ReadColumns(connection, roots, inspection.with_stored_generated));
  TM_ASSIGN(const Rows database, connection.Query("SELECT current_database()"));

  FeedCatalog catalog{.with_stored_generated = inspection.with_stored_generated};
  std::set<std::string> topics;
  for (const auto& [root, leaves] : inspection.trees) {
    WatchedTable& table = catalog.tables.emplace_back(WatchedTable{
        .name = root.sql_name,
        .path = {database.Text(0, 0), root.schema, root.name},
        .partitioned = root.is_partitioned(),
        .key_attnums = root.key_attnums,
        .shape = {
            .table_id = root.oid,
            .topic = TopicOf({database.Text(0, 0), root.schema, root.name}, config.options)}});
    for (const CatalogColumn& column : columns[root.oid]) {
      table.shape.columns.push_back(column.column);
    }
    if (!SetKey(table.shape, root.key)) {
      return Error{fmt::format("{} has just been altered", table.name), "try again"};
    }
    if (!topics.insert(table.shape.topic).second) {
      return Error{fmt::format("two tables would have the topic {}", table.shape.topic),
                   config.options.envelope == Envelope::kDebezium
                       ? "give them separate feeds and prefixes"
                       : "add the option full_table_name"};
    }
    for (const RelationInfo& leaf : leaves) {
      table.leaves.push_back({.oid = leaf.oid,
                              .name = leaf.sql_name,
                              .attachment = leaf.attachment,
                              .needs_scan = config.options.initial_scan != InitialScan::kNo});
    }
  }
  return catalog;
}

Status NoteMemberships(Connection& connection, const Config& config,
                       std::span<WatchedTable> tables) {
  std::vector<Oid> leaves;
  for (const WatchedTable& table : tables) {
    for (const WatchedLeaf& leaf : table.leaves) leaves.push_back(leaf.oid);
  }
  TM_ASSIGN(auto members, ReadMemberships(connection, config.publication(), leaves));
  for (WatchedTable& table : tables) {
    for (WatchedLeaf& leaf : table.leaves) {
      leaf.membership = members[leaf.oid].id;
      if (leaf.membership != 0) continue;
      return Error{fmt::format("{} has just been replaced", leaf.name), "try again"};
    }
  }
  return {};
}

Status CatalogWatch::Poll() {
  TM_TRY(connection_.Execute("BEGIN ISOLATION LEVEL REPEATABLE READ"));
  TM_ASSIGN(const auto trees, ReadTrees(connection_, tables_.Roots()));
  std::vector<Oid> leaves;
  for (const auto& [root, tree] : trees) {
    for (const RelationInfo& leaf : tree.leaves) leaves.push_back(leaf.oid);
  }
  TM_ASSIGN(auto members, ReadMemberships(connection_, config_.publication(), leaves));
  TM_ASSIGN(const auto publication, ReadPublication(connection_, config_.publication()));
  TM_TRY(connection_.Execute("COMMIT"));
  End(tables_.catalog().ended_by, tables_.catalog().ended_by_table);
  End(Compare(publication));

  for (const WatchedTable& table : tables_.catalog().tables) {
    const auto found = trees.find(table.shape.table_id);
    if (found == trees.end()) {
      End(fmt::format("the table {} was dropped", table.name), table.shape.table_id);
      continue;
    }
    const auto& [root, live_leaves] = found->second;
    if (root.key_attnums == table.key_attnums) tables_.NoteKeyNames(root.oid, root.key);
    End(Compare(table, found->second, members), root.oid);
    for (const RelationInfo& leaf : live_leaves) {
      if (!obstacle_ && tables_.Find(leaf.oid) == nullptr) {
        TM_TRY(Join(root, leaf, members[leaf.oid]));
      }
    }
  }
  return {};
}

Status CatalogWatch::NoteRelation(const Relation& relation, uint32_t xid) {
  const WatchedTable* table = tables_.Find(relation.oid);
  if (table == nullptr || HasShape(relation, table->shape)) return {};
  // The new version needs the types, and perhaps the key's new names, from this transaction.
  TM_TRY(AwaitVisible(connection_, {xid}));
  return Poll();
}

void CatalogWatch::End(const std::string& cause, Oid table) {
  if (cause.empty() || obstacle_) return;
  obstacle_ = Unfollowable(cause);
  tables_.SetEndedBy(cause, table);
}

std::string CatalogWatch::Compare(const std::optional<PublicationInfo>& publication) {
  const PublicationEdition saved = tables_.catalog().publication;
  if (!publication) return fmt::format("the publication {} was dropped", config_.publication());
  if (publication->edition == saved) return "";
  if (publication->edition.owner == saved.owner || !publication->publishes_everything) {
    return fmt::format("the settings of the publication {} were changed", config_.publication());
  }
  tables_.SetPublication(publication->edition);
  return "";
}

std::string CatalogWatch::Compare(const WatchedTable& table, const TableTree& tree,
                                  std::map<Oid, Membership>& members) const {
  if (tree.root.key_attnums != table.key_attnums) {
    return fmt::format("the key or replica identity of {} has changed", table.name);
  }
  const TableRules rules(config_, "", tables_.catalog().with_stored_generated);
  for (const WatchedLeaf& leaf : table.leaves) {
    const auto live = std::ranges::lower_bound(tree.leaves, leaf.oid, {}, &RelationInfo::oid);
    if (live == tree.leaves.end() || live->oid != leaf.oid || live->attachment != leaf.attachment) {
      return fmt::format("the partition {} was dropped or detached", leaf.name);
    }
    if (const auto problem = rules.IdentityProblem(tree.root, *live)) return problem->cause;
    if (!live->logged) return fmt::format("{} was made unlogged", leaf.name);
    const Membership& member = members[leaf.oid];
    if (member.id != leaf.membership || member.filtered) {
      return fmt::format("{} was taken out of the publication {}", leaf.name,
                         config_.publication());
    }
  }
  for (const RelationInfo& leaf : tree.leaves) {
    if (const WatchedTable* holder = tables_.Find(leaf.oid);
        holder != nullptr && holder != &table) {
      return fmt::format("{} has become a partition of {}", leaf.sql_name, table.name);
    }
  }
  return "";
}

Status CatalogWatch::Join(const RelationInfo& root, const RelationInfo& leaf, Membership member) {
  TM_ASSIGN(const Rows role, connection_.Query("SELECT quote_ident(current_user)"));
  const TableRules rules(config_, role.Text(0, 0), tables_.catalog().with_stored_generated);
  std::optional<Error> problem = rules.LeafProblem(root, leaf, true);
  if (!problem && member.id == 0 && config_.owns_publication()) {
    TM_TRY(Publish(connection_, config_.publication(), {leaf}, false));
    TM_ASSIGN(auto members, ReadMemberships(connection_, config_.publication(), {leaf.oid}));
    member = members[leaf.oid];
  }
  if (!problem) problem = rules.MembershipProblem(leaf, member);
  if (problem) {
    obstacle_ = problem->In("a new partition cannot join the feed");
    return {};
  }
  LogInfo("the new partition {} joins the feed, with a scan", leaf.sql_name);
  tables_.AddLeaf(root.oid, {.oid = leaf.oid,
                             .name = leaf.sql_name,
                             .membership = member.id,
                             .attachment = leaf.attachment,
                             .needs_scan = true,
                             .joining = true});
  return {};
}

}  // namespace tidemark::pg
