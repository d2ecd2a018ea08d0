#pragma once

#include <vector>

#include "source/postgres/access.h"
#include "source/postgres/capture/records.h"

// A partition is published with its table, so it can stream before any look has settled it. These
// find the tables that such a relation's changes belong to.
namespace tidemark::pg {

// Returns those of `tables`, which the relation is a partition of now, that it cannot have joined
// after its change. With `is_stranger`, our own publication has had it only as their partition.
Result<Announcement> FindSureOwners(Connection& connection, const Access& access, Oid relation,
                                    const std::vector<Oid>& tables, bool is_stranger);

// The catalog no longer says whose partition a relation was that has left its table. This returns
// the tables that it may have belonged to, by its columns and then by its name.
std::vector<Oid> FindFormerTables(const Relation& relation, const FactsByTable& latest,
                                  const FactsByTable& settled);

// Whether the name is the table's, followed by an underscore and more.
bool IsNamedAfter(std::string_view name, const RelationInfo& table);

}  // namespace tidemark::pg
