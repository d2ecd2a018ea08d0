#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <vector>

#include "source/postgres/state.h"
#include "source/postgres/stream/pgoutput.h"

// A Relation message has names and types, and no column ids. These find the ids, from the table's
// definition before the message, which `table` has, and from `root` and `leaf` after it.
namespace tidemark::pg {

using ColumnIds = std::vector<uint32_t>;  // In the message's order. Zero is not known.

// If a wrong guess loses a column, a backfill sends its values again.
ColumnIds GuessColumnIds(const Relation& relation, const WatchedTable& table,
                         const Definition& root, const Definition& leaf);

// Returns nothing unless it is certain which of the message's columns have the ids `needed`.
std::optional<ColumnIds> ProveColumnIds(const Relation& relation, const WatchedTable& table,
                                        const Definition& root, const Definition& leaf,
                                        const std::set<uint32_t>& needed);

// For a partition that has no definition after the message. Its names are trusted if the table has
// only gained or lost columns other than `needed`, and they are the table's, in the table's order.
std::optional<ColumnIds> IdsOfFormerPartition(const Relation& relation, const WatchedTable& table,
                                              const Definition& root,
                                              const std::set<uint32_t>& needed);

// Each column's place in the relation. Nothing unless the two have the same columns.
std::optional<std::vector<size_t>> PlacesOf(const TableVersion& shape, const Relation& relation);

}  // namespace tidemark::pg
