#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "store/exec/plan.h"

namespace tidemark::store {

// Gathers rows into groups, for GROUP BY and aggregates. A group is its first row, followed by the
// result of each aggregate. The groups stay in memory, charged to `budget`. For one thread.
class Grouping {
 public:
  Grouping(std::vector<sql::Expr> keys, std::vector<sql::Aggregate> aggregates, size_t width,
           Monitor& budget)
      : keys_(std::move(keys)),
        aggregates_(std::move(aggregates)),
        width_(width),
        memory_(budget) {}

  // Refuses an expression that can differ between the rows of a group.
  Status Check(const sql::Expr& expr, const std::vector<sql::ScopeColumn>& scope) const;

  Status Add(const sql::Frame& row);
  // Visits each group. Without keys there is always one group, even if there were no rows.
  Status Finish(const std::function<Result<bool>(const sql::Values& group)>& visit);

 private:
  struct Group {
    sql::Values slots;
    std::vector<sql::Accumulator> accumulators;
  };

  const std::vector<sql::Expr> keys_;
  const std::vector<sql::Aggregate> aggregates_;
  const size_t width_;
  MemoryAccount memory_;
  std::map<std::string, Group> groups_;
  std::set<std::string> seen_;  // The values that DISTINCT aggregates have seen, for each group.
};

}  // namespace tidemark::store
