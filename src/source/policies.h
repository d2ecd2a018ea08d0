#pragma once

#include <string_view>

#include "row/row.h"
#include "row/table.h"
#include "spec/source_options.h"

// Applies a feed's options to DDL, in the same way for every source.
namespace tidemark {

// Returns whether the notice of a truncate or a drop is passed on. If the option says 'fail',
// returns the error that stops the feed before the notice.
Result<bool> ShouldPassOn(const Row& notice, const SourceOptions& options);

// What a change of a table's definition amounts to.
struct SchemaChange {
  bool alters_rows = false;  // Existing rows now read differently, and no row change reports that.
  bool alters_columns = false;  // A column was added or renamed.

  bool is_event(const SourceOptions& options) const {
    return alters_rows || (alters_columns && options.schema_events == SchemaEvents::kColumnChanges);
  }
};

// Whether the same key is encoded differently in `next`, so that no later delete would match the
// rows that were sent in `old`.
bool ChangesKeyBytes(const TableVersion& old, const TableVersion& next,
                     const SourceOptions& options);

// Ends an attempt whose table versions still have the filters from before an ALTER.
inline Error NewFiltersHold() {
  return {"only the new filters hold now", "", Retry::kWithBackoff, ErrorKind::kRecycle};
}

// The error that stops a feed with schema_change_policy='stop'.
Error SchemaChangeOccurred(std::string_view topic, Timestamp at);

}  // namespace tidemark
