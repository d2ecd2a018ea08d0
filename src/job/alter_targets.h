#pragma once

#include <vector>

#include "source/source.h"
#include "spec/statement.h"

// What ALTER CHANGEFEED does to the targets and the query of a feed's statement.
namespace tidemark {

// Gives the statement the alteration's column lists, filters and query. `tables` are the feed's.
Result<Restatement> RestateTargets(const AlterChangefeed& alteration,
                                   const std::vector<FeedTable>& tables,
                                   CreateChangefeed& statement);

// Removes the targets of this name whose table is gone, and returns whether there were any.
bool DropVacant(const TableName& name, const std::vector<FeedTable>& tables, Targets& targets);

// Excludes a table that a pattern matches, but that the feed does not have yet. Returns false if no
// pattern matches the name.
bool ExcludeAhead(const TableName& name, Targets& targets);

// Rewrites `targets`, which select the tables `before`, so that they select the tables `after`. A
// table that is dropped and added keeps its column list and its filter.
void Reselect(Targets& targets, const std::vector<FeedTable>& before,
              const std::vector<FeedTable>& after, const Retargeting& change);

// Applies the alteration's FAMILY clauses to `targets`, and returns it in terms of whole tables. A
// table that only gains or loses a family is both dropped and added, and so stays.
Result<AlterChangefeed> RestateFamilies(AlterChangefeed alteration,
                                        const std::vector<FeedTable>& tables, Targets& targets);

}  // namespace tidemark
