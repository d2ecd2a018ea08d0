#include "sink/sql/schema/partitions.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/text.h"

namespace tidemark::mirror {
namespace {

constexpr std::string_view kShelterPrefix = "tidemark_default_";

bool IsPartitioned(const Comparison& comparison, const std::string& root) {
  const Object* table = comparison.target().Find("table " + root);
  return table != nullptr && !table->definition.empty();
}

// Returns the target's partitions that have to go, each after all the partitions below it.
std::vector<const Object*> FindUnwanted(const Comparison& comparison, const Scope& scope,
                                        const std::string& root) {
  std::vector<const Object*> unwanted;
  std::set<std::string> names;
  for (const Object* copy : comparison.target().Of(root, Kind::kPartition)) {
    const std::string* origin = comparison.ledger().OriginOf(*copy);
    const Comparison::Pair* pair = origin == nullptr ? nullptr : comparison.Find(*origin);
    const bool is_outdated = origin != nullptr && (pair == nullptr || pair->differs);
    if ((is_outdated && scope.follows_drops) || names.contains(copy->parent) ||
        (copy->name.substr(1).starts_with(kShelterPrefix) && !scope.has_rules)) {
      unwanted.insert(unwanted.begin(), copy);
      names.insert(copy->relation);
    }
  }
  return unwanted;
}

// Returns the source's partitions whose copy is missing or in `unwanted`. Returns none under rules,
// since bounds could give away values that the rules hash or filter.
std::vector<const Object*> FindMissing(const Comparison& comparison, const Scope& scope,
                                       const std::string& root,
                                       const std::vector<const Object*>& unwanted) {
  std::vector<const Object*> missing;
  if (scope.has_rules || !IsPartitioned(comparison, root)) return missing;
  for (const Comparison::Pair& pair : comparison.pairs()) {
    if (pair.source->kind == Kind::kPartition && pair.source->root == root &&
        (pair.copy == nullptr || std::ranges::count(unwanted, pair.copy) != 0)) {
      missing.push_back(pair.source);
    }
  }
  return missing;
}

Status Make(Editor& editor, const Object& partition) {
  TM_ASSIGN(const pg::Rows schema,
            editor.target().Query("SELECT to_regnamespace($1)", {partition.schema}));
  if (schema.IsNull(0, 0)) TM_TRY(editor.Run("CREATE SCHEMA " + partition.schema));
  TM_TRY(editor.Run(partition.create));
  return editor.Note(partition, partition.key, true);
}

// Holds rows outside their table while its partitions change.
class Parking {
 public:
  Parking(pg::Connection& target, const Reading& reading, const std::string& root)
      : target_(target), root_(root) {
    std::vector<std::string> names;
    for (const Object* column : reading.Of(root, Kind::kColumn)) {
      if (reading.Find("generated " + column->key) == nullptr) names.push_back(column->column);
    }
    columns_ = Join(names, ", ");
  }

  Status Park(const std::string& partition, const std::string& condition) {
    TM_TRY(target_.Execute("LOCK " + partition));
    TM_ASSIGN(const pg::Rows found,
              target_.Query(fmt::format("SELECT FROM {} WHERE {} LIMIT 1", partition, condition)));
    if (found.size() == 0) return {};
    if (!std::exchange(has_rows_, true)) {
      TM_TRY(target_.Execute(fmt::format(
          "CREATE TEMP TABLE tidemark_parked AS SELECT {} FROM {} WITH NO DATA", columns_, root_)));
    }
    return target_.Execute(
        fmt::format("WITH moved AS (DELETE FROM {} WHERE {} RETURNING {}) "
                    "INSERT INTO pg_temp.tidemark_parked TABLE moved",
                    partition, condition, columns_));
  }

  Status Return() {
    if (!has_rows_) return {};
    return target_.Execute(
        fmt::format("INSERT INTO {} ({}) OVERRIDING SYSTEM VALUE TABLE pg_temp.tidemark_parked; "
                    "DROP TABLE pg_temp.tidemark_parked",
                    root_, columns_));
  }

 private:
  pg::Connection& target_;
  const std::string& root_;
  std::string columns_;
  bool has_rows_ = false;
};

}  // namespace

Result<bool> AddPartitions(Editor& editor, const Comparison& comparison, const std::string& root) {
  bool has_added = false;
  for (const Object* partition : FindMissing(comparison, editor.scope(), root, {})) {
    TM_ASSIGN(const bool is_made, editor.Try([&] { return Make(editor, *partition); }));
    has_added |= is_made;
  }
  return has_added;
}

Result<bool> AddShelter(Editor& editor, const std::string& table) {
  TM_ASSIGN(
      const pg::Rows schema,
      editor.target().Query(
          "SELECT relnamespace::regnamespace FROM pg_class WHERE oid = $1::regclass", {table}));
  return editor.Try(fmt::format("CREATE TABLE {}.{}{} PARTITION OF {} DEFAULT", schema.Text(0, 0),
                                kShelterPrefix, RandomHex(12), table));
}

bool NeedsRepartition(const Comparison& comparison, const Scope& scope, const std::string& root) {
  return IsPartitioned(comparison, root) && (!FindUnwanted(comparison, scope, root).empty() ||
                                             !FindMissing(comparison, scope, root, {}).empty());
}

Status Repartition(Editor& editor, const Comparison& comparison, const std::string& root,
                   bool drops) {
  const Scope& scope = editor.scope();
  std::vector<const Object*> unwanted = FindUnwanted(comparison, scope, root);
  if (!drops)
    std::erase_if(unwanted,
                  [&](const Object* copy) { return comparison.ledger().OriginOf(*copy); });
  TM_TRY(editor.target().Execute("LOCK ONLY " + root));
  Parking parking(editor.target(), comparison.target(), root);
  for (const Object* copy : unwanted) {
    TM_TRY(parking.Park(copy->relation, "true"));
    TM_ASSIGN(const bool is_dropped, editor.Try(copy->drop));
    if (is_dropped) continue;
    TM_TRY(editor.ClearWay(copy->drop));
    TM_TRY(editor.Run(copy->drop));
  }
  const std::vector<const Object*> copies = comparison.target().Of(root, Kind::kPartition);
  for (const Object* partition : FindMissing(comparison, scope, root, unwanted)) {
    // The condition of a hash partition has the OID that its table has at the source.
    const bool has_condition = !partition->condition.empty() &&
                               partition->condition.find("satisfies_hash") == std::string::npos;
    for (const Object* copy : copies) {
      if (copy->is_default && copy->parent == partition->parent &&
          std::ranges::count(unwanted, copy) == 0) {
        TM_TRY(parking.Park(copy->relation, has_condition ? partition->condition : "true"));
      }
    }
    TM_TRY(Make(editor, *partition));
  }
  return parking.Return();
}

}  // namespace tidemark::mirror
