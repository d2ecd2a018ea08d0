#pragma once

#include <vector>

#include "base/error.h"
#include "row/table.h"
#include "rules/rulebook.h"
#include "spec/rule_options.h"
#include "spec/targets.h"

// What a feed's rules let out of its tables.
namespace tidemark {

// Refuses a mask in `rules` that has found no column, unless `earlier` has it too.
Status CheckMasksMatch(const RuleOptions& rules, const RuleOptions& earlier,
                       const std::vector<TableVersion>& tables);
// Refuses a new feed whose rules do not fit its tables.
Status CheckRulesFit(const RuleOptions& rules, const std::vector<TableVersion>& tables);
// Refuses a new feed if a name in EXCLUDE TABLES matches no table, and looks like a mistyping of a
// table that would be sent.
Status CheckExclusions(const Targets& targets, const SourceSchema& schema);
// Refuses a new feed's `tables` if they would send a row or a column that the rules of an earlier
// feed with the same statement hold back.
Status CheckSendsNoMore(const std::vector<TableVersion>& tables, const Rulebook& earlier,
                        FilterMode mode);

// The shapes in which the tables' rows leave. A table that the query does not fit has none.
std::vector<TableVersion> OutputsOf(const std::vector<TableVersion>& tables);

std::vector<Outflow> DescribeOutflow(const SourceSchema& schema);

}  // namespace tidemark
