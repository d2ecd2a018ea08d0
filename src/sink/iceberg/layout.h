#pragma once

#include "sink/iceberg/state.h"
#include "sink/iceberg/table.h"

// Follows a source table's columns with an Iceberg table's fields.
namespace tidemark::iceberg {

Fields ColumnsOf(const TableVersion& version);

// Whether `layout` is the one for `version`.
bool Fits(const Layout& layout, const TableVersion& version);

// Returns the layout for `version`, given that of the version before. A column keeps its field
// unless Iceberg cannot promote the field's type. Any other column gets the table's field of its
// name, or a new one. The id of a new field is reserved in a schema that no reader sees. `history`
// is null unless the table has just been loaded.
Result<Layout> Evolve(Table& table, const Layout& before, const TableVersion& version,
                      const History* history = nullptr);

// Returns the schema that the table should have with this writer's next snapshot. It keeps the
// fields that another shard still writes, and those that the user has added.
Fields MergedSchema(const Table& table, const Layout& layout);

// Adds a schema to the table, without making it the current one.
void AddSchema(const Metadata& table, const Fields& fields, Change& change);

}  // namespace tidemark::iceberg
