#include "source/postgres/catalog/table_rules.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace tidemark::pg {
namespace {

// `other` is one more remedy, or empty.
Error LacksKey(const RelationInfo& table, std::string_view consequence,
               std::string_view other = "") {
  if (table.identity == 'i' && table.key.empty()) {
    return {fmt::format("the replica identity index of {} is gone", table.sql_name),
            fmt::format("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", table.sql_name)};
  }
  return {fmt::format("{} has no primary key, {}", table.sql_name, consequence),
          fmt::format("ALTER TABLE {0} ADD PRIMARY KEY (...); or, for a unique index on NOT "
                      "NULL columns, ALTER TABLE {0} REPLICA IDENTITY USING INDEX ...;{1}",
                      table.sql_name, other)};
}

std::string LogWholeRows(const RelationInfo& table) {
  return fmt::format("ALTER TABLE {} REPLICA IDENTITY FULL;", table.sql_name);
}

}  // namespace

void TableRules::Inspect(const TableTree& tree, bool will_scan, Findings& findings) const {
  const RelationInfo& root = tree.root;
  const auto note = [&](const std::optional<Error>& problem) {
    if (problem) findings.problems.push_back(*problem);
    return problem.has_value();
  };
  if (note(RootProblem(root))) return;
  const SourceNeeds& needs = config_.options.needs;
  const bool computes_them =
      needs.exact_copy && !needs.columnar_copy && !needs.is_shard && !config_.rules().any();
  std::vector<std::string> left_out = LeftOut(root);
  if (config_.options.virtual_columns == VirtualColumns::kNull)
    left_out.erase(left_out.begin(), left_out.begin() + std::ssize(root.virtual_columns));
  if (!left_out.empty() && !computes_them) {
    findings.omissions.push_back(
        {fmt::format("generated columns of {} are left out, as the log does not have them: {}",
                     root.sql_name, Join(left_out, ", "))});
  }
  if (config_.owns_publication && root.is_partitioned() && !root.owned) {
    note(NotOwned(root, root));
    return;
  }
  for (const RelationInfo& leaf : tree.leaves) {
    if (note(LeafProblem(root, leaf, will_scan))) continue;
    if (auto problem = PartOfKeyProblem(root, leaf))
      findings.warnings.push_back(*std::move(problem));
  }
  if (root.is_partitioned() && std::ranges::any_of(tree.leaves, [&](const RelationInfo& leaf) {
        return Fetches(leaf, will_scan);
      })) {
    note(ReadProblem(root));
  }
}

std::optional<Error> TableRules::RootProblem(const RelationInfo& root) const {
  if (root.kind != 'r' && !root.is_partitioned()) {
    return Error{fmt::format("{} is not an ordinary table", root.sql_name),
                 "watch the tables that hold its rows"};
  }
  const std::string_view obstacle = config_.options.needs.keyless_obstacle;
  if (root.key.empty() && !obstacle.empty())
    return LacksKey(root, fmt::format("which {} needs", obstacle));
  if (std::ranges::find_first_of(root.key, LeftOut(root)) == root.key.end()) return std::nullopt;
  return Error{
      fmt::format("the key of {} has a generated column, which the log leaves out", root.sql_name),
      "use PostgreSQL 18 and a publication with publish_generated_columns = stored"};
}

std::optional<Error> TableRules::ShapeProblem(const TableTree& tree) const {
  if (auto problem = RootProblem(tree.root)) return problem;
  for (const RelationInfo& leaf : tree.leaves) {
    if (auto problem = ShapeProblem(tree.root, leaf)) return problem;
  }
  return std::nullopt;
}

std::optional<Error> TableRules::ShapeProblem(const RelationInfo& root,
                                              const RelationInfo& leaf) const {
  const std::string& name = leaf.sql_name;
  if (leaf.kind != 'r') {
    return Error{fmt::format("the partition {} is a foreign table", name),
                 "name the other partitions one by one"};
  }
  if (!root.has_valid_names || !leaf.has_valid_names) {
    return Error{fmt::format("{} or one of its columns has a name that is not valid UTF-8", name),
                 "rename it;"};
  }
  if (auto problem = root.key.empty() ? KeylessProblem(leaf) : std::nullopt) return problem;
  if (!config_.streams()) return std::nullopt;
  if (!leaf.logged) {
    return Error{fmt::format("{} is unlogged, so its changes are not in the log", name),
                 fmt::format("ALTER TABLE {} SET LOGGED;", name)};
  }
  if (auto problem = root.key.empty() ? std::nullopt : KeyProblem(root, leaf)) return problem;
  if (leaf.identity == 'f' && !leaf.virtual_columns.empty()) {
    return Error{fmt::format("{} has REPLICA IDENTITY FULL and a virtual column, so publishing it "
                             "would make its updates fail",
                             name),
                 fmt::format("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", name)};
  }
  return std::nullopt;
}

std::optional<Error> TableRules::KeylessProblem(const RelationInfo& leaf) const {
  if (leaf.identity == 'f' || (leaf.key.empty() && config_.options.keyless == Keyless::kInserts))
    return std::nullopt;
  if (!leaf.key.empty()) {
    return Error{fmt::format("the partition {} has another key than the others", leaf.sql_name),
                 "give them all the same key; or, to do without one, " + LogWholeRows(leaf)};
  }
  return LacksKey(
      leaf, "so its changes have no key",
      fmt::format(" or {} or give a new feed keyless='inserts', to follow only its inserts",
                  LogWholeRows(leaf)));
}

std::optional<Error> TableRules::KeyProblem(const RelationInfo& root,
                                            const RelationInfo& leaf) const {
  const std::string& name = leaf.sql_name;
  if (leaf.identity == 'n') {
    return Error{fmt::format("{} has REPLICA IDENTITY NOTHING", name),
                 fmt::format("ALTER TABLE {} REPLICA IDENTITY DEFAULT;", name)};
  }
  if (leaf.key.empty()) return LacksKey(leaf, "so its changes have no key");
  if ((leaf.key_is_deferrable || root.key_is_deferrable) && leaf.identity != 'f') {
    return Error{fmt::format("the primary key of {} is deferrable, so it does not identify a row "
                             "within a transaction",
                             name),
                 LogWholeRows(leaf) + " or make the key NOT DEFERRABLE"};
  }
  if (root.has_partitions_key || std::ranges::is_permutation(leaf.key, root.key))
    return std::nullopt;
  return Error{fmt::format("the partition {} has another key than {}", name, root.sql_name),
               fmt::format("give it a replica identity on ({})", Join(root.key, ", "))};
}

std::optional<Error> TableRules::PartOfKeyProblem(const RelationInfo& root,
                                                  const RelationInfo& leaf) const {
  if (!root.has_partitions_key || !config_.streams() || leaf.identity == 'f' || leaf.key.empty() ||
      leaf.key.size() == root.key.size()) {
    return std::nullopt;
  }
  return Error{
      fmt::format("an update or a delete in {} does not log all of its table's key, ({}), and "
                  "so holds the table back",
                  leaf.sql_name, Join(root.key, ", ")),
      LogWholeRows(leaf)};
}

std::optional<Error> TableRules::LeafProblem(const RelationInfo& root, const RelationInfo& leaf,
                                             bool will_scan) const {
  if (auto problem = ShapeProblem(root, leaf)) return problem;
  if (!config_.streams()) return ReadProblem(leaf);
  if (auto problem = needs_old_rows_ ? OldRowsProblem(leaf) : std::nullopt) return problem;
  if (config_.owns_publication && !leaf.owned) return NotOwned(root, leaf);
  return will_scan || (Fetches(leaf, false) && !root.is_partitioned()) ? ReadProblem(leaf)
                                                                       : std::nullopt;
}

std::optional<Error> TableRules::OldRowsProblem(const RelationInfo& leaf) const {
  if (config_.options.needs.old_rows != OldRows::kWhole || leaf.identity == 'f')
    return std::nullopt;
  const std::string& name = leaf.sql_name;
  return Error{fmt::format("{} needs whole old rows, which {} does not log",
                           config_.options.needs.old_rows_option, name),
               leaf.virtual_columns.empty()
                   ? LogWholeRows(leaf)
                   : "leave out diff: with a virtual column, REPLICA IDENTITY FULL breaks updates"};
}

std::optional<Error> TableRules::MembershipProblem(const TableTree& tree,
                                                   std::map<Oid, Membership>& members) const {
  const std::string publication = QuoteName(config_.publication);
  for (const RelationInfo& leaf : tree.leaves) {
    const Membership& member = members[leaf.oid];
    if (member.id == 0) {
      return Error{fmt::format("{} is not in the publication {}", leaf.sql_name, publication),
                   fmt::format("ALTER PUBLICATION {} ADD TABLE {};", publication, leaf.sql_name)};
    }
    if (auto problem = SentAsProblem(tree.root, leaf, member.sent_as)) return problem;
  }
  return std::nullopt;
}

// Under its table's name, a partition's old row is labelled by that table's replica identity.
std::optional<Error> TableRules::SentAsProblem(const RelationInfo& root, const RelationInfo& leaf,
                                               Oid sent_as) const {
  const std::string publication = QuoteName(config_.publication);
  if (sent_as == 0) {
    if (leaf.oid == root.oid) return std::nullopt;
    return Error{
        fmt::format("the publication {} lists the columns of the partition {}", publication,
                    leaf.sql_name),
        "list those of its table, with publish_via_partition_root; or name the partition itself"};
  }
  if (sent_as == leaf.oid) return std::nullopt;
  if (sent_as != root.oid || root.key.empty() || root.has_partitions_key ||
      config_.options.partition_topics == true) {
    return Error{
        fmt::format(
            "the publication {} hides the partition {}, which the feed has to tell from the others",
            publication, leaf.sql_name),
        fmt::format("ALTER PUBLICATION {} SET (publish_via_partition_root = false);", publication)};
  }
  const bool needs_old_rows =
      config_.options.needs.old_rows == OldRows::kWhole || root.key_is_deferrable;
  if (root.identity == 'f' ? leaf.identity == 'f' : !needs_old_rows) return std::nullopt;
  return Error{fmt::format("the publication {} sends {} as {}, so both have to log whole old rows",
                           publication, leaf.sql_name, root.sql_name),
               LogWholeRows(root.identity == 'f' ? leaf : root)};
}

Error TableRules::NotOwned(const RelationInfo& root, const RelationInfo& relation) const {
  return {fmt::format("{} does not own {}, so it cannot publish it", role_, relation.sql_name),
          fmt::format("as the owner, run CREATE PUBLICATION feed FOR TABLE {}; then add "
                      "publication='feed' to the options",
                      root.sql_name)};
}

std::optional<Error> TableRules::ReadProblem(const RelationInfo& relation) const {
  if (!relation.readable) {
    return Error{fmt::format("{} may not read {}", role_, relation.sql_name),
                 fmt::format("GRANT USAGE ON SCHEMA {0} TO {1}; GRANT SELECT ON {2} TO {1};",
                             QuoteName(relation.schema), role_, relation.sql_name)};
  }
  if (relation.row_security) {
    return Error{
        fmt::format("row-level security hides rows of {} from {}", relation.sql_name, role_),
        fmt::format("ALTER ROLE {} BYPASSRLS;", role_)};
  }
  return std::nullopt;
}

std::vector<std::string> TableRules::LeftOut(const RelationInfo& relation) const {
  std::vector<std::string> columns = relation.virtual_columns;
  if (!with_stored_generated_) {
    columns.insert(columns.end(), relation.stored_columns.begin(), relation.stored_columns.end());
  }
  return columns;
}

bool TableRules::Fetches(const RelationInfo& leaf, bool will_scan) const {
  const UnchangedValues policy = config_.options.unchanged_values;
  return config_.streams() && leaf.has_toast && leaf.identity != 'f' &&
         (policy == UnchangedValues::kFetch || (policy == UnchangedValues::kOmit && will_scan));
}

}  // namespace tidemark::pg
