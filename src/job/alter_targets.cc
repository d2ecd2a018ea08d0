#include "job/alter_targets.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "job/alter.h"
#include "sql/sqlstate.h"

namespace tidemark {
namespace {

Status RestateQuery(const std::string& query, const std::vector<FeedTable>& tables,
                    CreateChangefeed& statement) {
  if (statement.query.empty()) {
    return SqlError(sqlstate::kUnsupported, "a feed of tables cannot be given a query",
                    "write SET TABLE t (column, ...) WHERE (condition), or create a new feed");
  }
  const TableName was = statement.targets.items.front().name;
  TM_TRY(SetQuery(query, statement));
  const TableName& is = statement.targets.items.front().name;
  if (is == was || FindWatched(is, tables)) return {};
  return SqlError(sqlstate::kUnsupported, "a query's table cannot be changed",
                  fmt::format("select from {}, or create a new feed", was.ToString()));
}

// Gives one of the feed's tables or patterns the column list and the WHERE of `given`.
Result<Restatement::Item> SetRules(Target given, const std::vector<FeedTable>& tables,
                                   Targets& targets) {
  const Result<uint32_t> id = given.name.is_pattern() ? Error() : FindWatched(given.name, tables);
  auto item = std::ranges::find_if(targets.items, [&](const Target& target) {
    return target.name == given.name ||
           (id && !target.name.is_pattern() && FindWatched(target.name, tables) == *id);
  });
  if (id) given.name = std::ranges::find(tables, *id, &FeedTable::id)->name;
  if (item == targets.items.end() && given.name.is_pattern()) {
    return SqlError(sqlstate::kUnknownTable,
                    fmt::format("the feed has no target {}", given.name.ToString()),
                    "write the pattern as the job's description has it");
  }
  if (item == targets.items.end() && !id) return id.error();
  if (item == targets.items.end()) item = targets.items.insert(item, {given.name});
  Restatement::Item restated{given, *item};
  item->columns = given.columns;
  item->condition = given.condition;
  return restated;
}

bool IsDropped(const TableName& name, const AlterChangefeed& alteration,
               const std::vector<FeedTable>& tables) {
  const Result<uint32_t> id = FindWatched(name, tables);
  return id && std::ranges::any_of(alteration.drop, [&](const TableName& dropped) {
           return FindWatched(dropped, tables) == *id;
         });
}

Error NoSuchFamily(const Target& target) {
  return SqlError(sqlstate::kUnknownTable,
                  fmt::format("the feed has no target {}", target.ToString()),
                  "name the family as the job's description does, or DROP the whole table");
}

}  // namespace

Result<Restatement> RestateTargets(const AlterChangefeed& alteration,
                                   const std::vector<FeedTable>& tables,
                                   CreateChangefeed& statement) {
  Restatement restated{.has_query = !alteration.query.empty()};
  if (restated.has_query) TM_TRY(RestateQuery(alteration.query, tables, statement));
  if (!statement.query.empty() && !alteration.restated.empty()) {
    return SqlError(sqlstate::kUnsupported,
                    "a feed with a query takes no column list or WHERE beside it",
                    "write ALTER CHANGEFEED id AS SELECT ...");
  }
  for (const Target& given : alteration.restated) {
    // Only the source can tell which table an added name means.
    const bool is_added = std::ranges::count(alteration.add, given.name, &AddedTable::name) != 0;
    if (!is_added || IsDropped(given.name, alteration, tables)) {
      TM_ASSIGN(restated.targets.emplace_back(), SetRules(given, tables, statement.targets));
    }
    if (!is_added) continue;
    std::vector<Target>& items = statement.targets.items;
    std::erase_if(items, [&](const Target& target) { return target.name == given.name; });
    items.push_back(given);
    restated.targets.push_back({.is = given, .is_added = true});
  }
  return restated;
}

Result<AlterChangefeed> RestateFamilies(AlterChangefeed alteration,
                                        const std::vector<FeedTable>& tables, Targets& targets) {
  std::vector<Target>& items = targets.items;
  const auto of_table = [&](const TableName& name) {
    return [&tables, id = FindWatched(name, tables)](const Target& item) {
      return id && !item.name.is_pattern() && FindWatched(item.name, tables) == *id;
    };
  };
  // A table that is dropped and added again has only the families that ADD names.
  for (const TableName& name : alteration.drop) {
    const auto is_its = of_table(name);
    const bool gets_families = std::ranges::any_of(alteration.added_families, is_its);
    for (Target& item : items) {
      if (is_its(item)) item.family.clear();
    }
    if (gets_families)
      std::erase_if(items, [&](const Target& item) { return is_its(item) && !item.has_rules(); });
  }
  const auto drop = [&](const TableName& name) {
    if (!IsDropped(name, alteration, tables)) alteration.drop.push_back(name);
  };
  for (const Target& given : alteration.dropped_families) {
    const auto is_its = of_table(given.name);
    const auto is_meant = [&](const Target& item) {
      return is_its(item) && item.family == given.family;
    };
    if (std::erase_if(items, is_meant) == 0) return NoSuchFamily(given);
    drop(given.name);
  }
  for (const Target& given : alteration.dropped_families) {
    const auto is_its = of_table(given.name);
    const auto is_added = [&](const AddedTable& table) { return is_its({table.name}); };
    if (std::ranges::any_of(items, is_its) && std::ranges::none_of(alteration.add, is_added))
      alteration.add.push_back({given.name});
  }
  for (const Target& given : alteration.added_families) {
    const auto is_its = of_table(given.name);
    const auto is_in_the_way = [&](const Target& item) {
      return is_its(item) &&
             (item.family.empty() || item.family == given.family || item.has_rules());
    };
    const bool is_watched = FindWatched(given.name, tables).has_value();
    if (std::ranges::any_of(items, is_in_the_way) ||
        (is_watched && !IsDropped(given.name, alteration, tables) &&
         std::ranges::none_of(items, is_its))) {
      return SqlError(
          sqlstate::kBadParameterValue,
          fmt::format("the feed has {} already, or rules for its table", given.ToString()),
          "DROP the table in the same statement, and ADD each family that you want");
    }
    if (is_watched) drop(given.name);
    items.push_back(given);
  }
  return alteration;
}

bool DropVacant(const TableName& name, const std::vector<FeedTable>& tables, Targets& targets) {
  const auto is_meant = [&](const Target& target) {
    const std::vector<std::string>& parts = target.name.parts;
    const auto common = static_cast<ptrdiff_t>(std::min(parts.size(), name.parts.size()));
    return std::equal(parts.rbegin(), parts.rbegin() + common, name.parts.rbegin()) &&
           !target.name.is_pattern() && !FindWatched(target.name, tables);
  };
  return std::erase_if(targets.items, is_meant) > 0;
}

bool ExcludeAhead(const TableName& name, Targets& targets) {
  const std::vector<std::string>& parts = name.parts;
  TablePath path{"", parts.size() > 1 ? parts[parts.size() - 2] : "public", parts.back()};
  for (const Target& target : targets.items) {
    if (target.name.parts.size() == 3) path.database = target.name.parts.front();
  }
  if (!targets.MatchesPattern(path) || !name.Matches(path)) return false;
  targets.excluded.push_back({{path.schema, path.name}});
  return true;
}

void Reselect(Targets& targets, const std::vector<FeedTable>& before,
              const std::vector<FeedTable>& after, const Retargeting& change) {
  std::map<uint32_t, TableName> was;
  std::map<uint32_t, TableName> is;
  for (const FeedTable& table : before) was[table.id] = table.name;
  for (const FeedTable& table : after) is[table.id] = table.name;
  // A table that is dropped and added under a new name does not stay: it leaves and joins.
  const auto stays = [&](uint32_t id) {
    return was.contains(id) && is.contains(id) && (!change.drop.contains(id) || was[id] == is[id]);
  };
  std::vector<FeedTable> added;
  std::ranges::copy_if(after, std::back_inserter(added), [&](const FeedTable& table) {
    return !stays(table.id) || change.drop.contains(table.id);
  });
  std::map<uint32_t, Target> joining;
  std::set<uint32_t> by_family;
  for (Target& target : std::exchange(targets.items, {})) {
    const auto is_typed = [&](const Restatement::Item& item) {
      return item.is_added && item.is.name == target.name;
    };
    if (const Result<uint32_t> id = FindWatched(target.name, added);
        id && std::ranges::any_of(change.restated.targets, is_typed)) {
      target.name = is[*id];
    }
    const Result<uint32_t> old = FindWatched(target.name, before);
    const Result<uint32_t> next = FindWatched(target.name, after);
    // A target whose table is gone is kept, for a later table of that name.
    if (old ? stays(*old) : !next) {
      if (old) target.name = is[*old];
      if (std::ranges::count(targets.items, target) == 0)
        targets.items.push_back(std::move(target));
    } else if (next && !target.family.empty()) {
      target.name = is[*next];
      by_family.insert(*next);
      targets.items.push_back(std::move(target));
    } else if (next && !stays(*next) && target.has_rules()) {
      joining[*next] = std::move(target);
    } else if (old && is.contains(*old)) {
      joining.try_emplace(*old, std::move(target));
    }
  }
  for (const auto& [id, name] : was) {
    const TablePath path{name.parts[0], name.parts[1], name.parts[2]};
    if (!stays(id) && targets.MatchesPattern(path)) targets.excluded.push_back(name);
  }
  for (const auto& [id, name] : is) {
    if (stays(id)) continue;
    std::erase(targets.excluded, name);
    if (by_family.contains(id)) continue;
    targets.items.push_back({name, "", joining[id].columns, joining[id].condition});
  }
}

}  // namespace tidemark
