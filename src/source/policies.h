#pragma once

#include <string_view>

#include "row/row.h"
#include "row/table.h"
#include "spec/source_options.h"

// What the options make of DDL, whichever source has found it.
namespace tidemark {

// Whether a truncate or a drop becomes a notice, or the error that stops the feed before it.
Result<bool> ShouldPassOn(const Row& notice, const SourceOptions& options);

// What a change of a table's definition amounts to.
struct SchemaChange {
  bool alters_rows = false;     // They now read otherwise, and no change says so.
  bool alters_columns = false;  // One was added or renamed.

  bool is_event(const SourceOptions& options) const {
    return alters_rows || (alters_columns && options.schema_events == SchemaEvents::kColumnChanges);
  }
};

// Whether a key has other bytes in `next`, so that no delete would meet the rows sent in `old`.
bool ChangesKeyBytes(const TableVersion& old, const TableVersion& next,
                     const SourceOptions& options);

// For schema_change_policy='stop'.
Error SchemaChangeOccurred(std::string_view topic, Timestamp at);

}  // namespace tidemark
