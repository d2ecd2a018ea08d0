#pragma once

#include <string>

#include "sink/sql/schema/editor.h"

// Gives a partitioned table in the target the source's partitions. A row whose partition cannot be
// made yet waits in a default partition of the mirror's own.
namespace tidemark::mirror {

// Makes those of the missing partitions that nothing is in the way of. Returns whether it has made
// any.
Result<bool> AddPartitions(Editor& editor, const Comparison& comparison, const std::string& root);

// Adds the mirror's own default partition to `table`, which may be a partition itself.
Result<bool> AddShelter(Editor& editor, const std::string& table);

// Whether the table lacks a partition, or has one that has to go.
bool NeedsRepartition(const Comparison& comparison, const Scope& scope, const std::string& root);
// Makes and drops partitions, and moves the rows that are in their way. Call it inside Editor::Try.
Status Repartition(Editor& editor, const Comparison& comparison, const std::string& root,
                   bool drops = true);

}  // namespace tidemark::mirror
