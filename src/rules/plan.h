#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "rules/bound.h"
#include "rules/narrowing.h"
#include "rules/query_plan.h"

namespace tidemark {

// How a column leaves, from the least strict to the most.
enum class Exposure : uint8_t { kSent, kHashed, kHeld };

// A table's rules, compiled for one of its versions. Conditions see a row as it is, and a query's
// outputs see it masked. A plan never changes, so threads can share it.
struct RulePlan {
  using Conditions = std::vector<QueryPlan>;  // All of them have to hold.

  // Why the rules do not fit the version. No row of it may leave then.
  std::optional<Error> misfit;
  // Whether the misfit stops a running feed, and whether it refuses a new one. With neither, the
  // misfit only holds its table back.
  bool stops_feed = false;
  bool refuses_feed = false;

  std::vector<Exposure> exposures;  // By position.
  TableVersion masked;              // Without the held columns, and with the hashed ones as text.
  // The position in the version of each column of `masked`, except the null columns at its end.
  std::vector<size_t> positions;
  std::optional<QueryPlan> query;  // On `masked`.
  std::set<std::string> masks;     // The text of each mask that has found a column.
  bool hashes_key = false;

  Conditions conditions;
  bool is_view = false;  // There are conditions, and a row that stops meeting them is deleted.
  std::vector<Conditions> former;  // See BoundRules::former.
  bool has_lost_former = false;    // Some former condition does not fit.
  std::set<uint32_t> viewed;       // The ids of the columns that decide what a view has.
  std::string filter_text;         // The targets' conditions, for display.
  std::optional<Narrowing> narrowing;

  // The places in the key of the columns that are hashed, or that a condition reads.
  std::set<size_t> guarded_key_parts;
  // The ids of the columns that a rule names or covers. If a source mistook another column for one
  // of these, the wrong values would leave.
  std::set<uint32_t> singled_out;
};

// Gives `table` its plan, or none if `rules` leave its rows as they are, and marks the columns
// that the plan reads. A condition or a query needs the table's types and collations.
void AttachPlan(const BoundRules& rules, FilterMode mode, TableVersion& table);

Exposure ExposureOf(const TableVersion& table, size_t position);

// The shape in which the rows of `table` leave.
const TableVersion& OutputOf(const TableVersion& table);
const TableVersion& OutputOf(TableVersion&& table) = delete;

inline bool HashesKey(const TableVersion& table) {
  return table.plan != nullptr && table.plan->hashes_key;
}

// Why the table is held back, if it is.
inline std::optional<Error> FindMisfit(const TableVersion& table) {
  return table.plan == nullptr || table.plan->stops_feed ? std::nullopt : table.plan->misfit;
}

// What a feed has to do to bring its consumers' rows in line with a new plan.
enum class Catchup : uint8_t { kNothing, kScan, kRestart };

// For a table whose plan has changed with its version, or with the rules for its columns.
Catchup CatchupBetween(const TableVersion& old, const TableVersion& next);

// Refuses a rescan's condition on a column that does not leave as it is.
Status CheckRescanCondition(const TableVersion& table, const std::string& condition);

}  // namespace tidemark
