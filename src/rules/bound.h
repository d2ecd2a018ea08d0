#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "row/table.h"
#include "spec/feed_query.h"
#include "spec/rule_options.h"
#include "spec/targets.h"

// A statement names tables and columns. These are its rules once they are bound to one table's
// column ids, by which they follow a rename.
namespace tidemark {

// A feed's rules, as its statement has them.
struct StatedRules {
  const Targets& targets;
  const RuleOptions& options;

  // Whether any table can have a rule. EXCLUDE TABLES does not count.
  bool any() const;
};

struct BoundColumn {
  std::string written;  // Its name in a column list, a filter or a query.
  std::string name;     // Its name when it was last seen.
  uint32_t id = 0;      // Zero until a column has had that name.
  uint32_t newest = 0;  // The table's highest column id when this column was last seen.
  // The column is in the live table, and the feed has not yet reached a version that has it.
  bool is_ahead = false;

  bool operator==(const BoundColumn&) const = default;
};

struct BoundRule {
  // The first two are masks. The order is part of the stored format, and so is that of Reach.
  enum class Kind : uint8_t { kExclude, kHash, kList, kFilter, kQuery };
  // How far a mask reaches. kOneColumn is for a mask with no wildcard at all.
  enum class Reach : uint8_t { kEveryTable, kSomeTables, kOneColumn };

  Kind kind = Kind::kExclude;
  std::string text;  // As the statement has it. The kind and the text identify a rule.
  std::vector<BoundColumn> columns;
  std::string pattern;  // A mask's ColumnName::column.
  Reach reach = Reach::kEveryTable;

  bool is_mask() const { return kind <= Kind::kHash; }
  bool is_of_target() const { return kind == Kind::kList || kind == Kind::kFilter; }
  bool is_condition() const { return kind >= Kind::kFilter; }
  bool IsSameRule(const BoundRule& other) const { return kind == other.kind && text == other.text; }
  bool operator==(const BoundRule&) const = default;

  // For a mask: whether it holds for `column` of `table`.
  bool Covers(const Column& column, const TableVersion& table) const;
  // For any other rule: the position in `table` of one of `columns`.
  std::optional<size_t> Find(const BoundColumn& column, const TableVersion& table) const;
  // For a filter or a query.
  Result<sql::FeedQuery> Parse() const;
  // Notes the ids and the names that the rule's columns have in `table`.
  void Bind(const TableVersion& table);
};

// Whether `rule` is the column list or the WHERE of `target`.
bool IsRuleOf(const Target& target, const BoundRule& rule);

struct BoundRules {
  // How one of the table's names has brought it into the feed. A former name brings only masks.
  enum class Via : uint8_t { kPattern, kName, kFormerName };

  // Each name that the table has had in the feed, and those of a table that it was a partition of.
  std::map<TablePath, Via> names;
  bool is_excluded = false;
  bool is_partition = false;
  bool has_inherited = false;  // Some of `names` are those of a table that it was a partition of.
  std::vector<BoundRule> rules;
  // The sets of conditions that ALTER has replaced. Until the table's scan is done, a row that
  // meets all of one set may be downstream.
  std::vector<std::vector<BoundRule>> former;
  // The rules from before an ALTER, until the sink has heard how the table's columns have changed.
  std::optional<std::vector<BoundRule>> shown;

  bool operator==(const BoundRules&) const = default;

  // The rules that the statement has for `names`, with no column bound.
  std::vector<BoundRule> StatedFor(const StatedRules& stated) const;
  // Replaces `rules` with those of StatedFor. A rule that the table has already keeps its bound
  // columns. A list or a filter stays even if its target has gone from the statement.
  void Restate(const StatedRules& stated);
  void Bind(const TableVersion& table);
  // Whether these rules need not be stored, since the statement alone would give them again.
  bool is_blank() const;
};

}  // namespace tidemark
