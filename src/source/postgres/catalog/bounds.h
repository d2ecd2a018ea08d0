#pragma once

#include <map>
#include <string>

#include "row/row.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/config.h"
#include "source/postgres/state.h"

// Says which of a table's rows a partition holds, in terms of the table's key, which has every
// column that the table is partitioned by. Bounds are a JSON array of tests that all hold:
//
//   {"key": 0, "from": "1", "to": "10"}   a range, without `to`; either end may be missing
//   {"key": 1, "in": ["a", "b"]}          a list
//   {"outside": [BOUNDS, ...]}            in none of these
//
// `key` is a place in the key, and values are in their text form. Bounds are an empty text where
// no consumer could be expected to compare values as PostgreSQL does.

namespace tidemark::pg {

// The bounds of `leaf`. `relations` has the partitioned tables above it.
std::string ReadBounds(const RelationInfo& leaf, const RelationInfo& root,
                       const std::map<Oid, RelationInfo>& relations);

// Clears bounds that would give away values which the rules of `planned` hash or filter.
void HideBounds(const TableVersion& planned, WatchedLeaf& leaf);
void HideBounds(const TableVersion& planned, WatchedTable& table);

// The bounds to give in a notice. A leaf that has none of its own, such as a default partition, is
// outside the table's other leaves. New leaves do not count, since their scans follow the notice.
std::string BoundsForNotice(const WatchedTable& table, const WatchedLeaf& leaf);

// Whether consumers can remove one partition's rows, given what is known of its bounds. If not, the
// whole table starts over. An exact copy that has the same partitions needs no bounds.
bool CanRemovePartition(const Config& config, const TableVersion& planned,
                        const std::string& bounds);

// The cells of a notice about `leaf`. They point into the arguments.
inline PartitionCells CellsOfPartition(const WatchedLeaf& leaf, const std::string& bounds) {
  return {Cell::Text(leaf.schema), Cell::Text(leaf.name),
          bounds.empty() ? Cell{} : Cell::Text(bounds)};
}

}  // namespace tidemark::pg
