#pragma once

#include "sink/iceberg/table.h"

namespace tidemark::iceberg {

// How a new snapshot differs from the current one.
struct Edit {
  std::vector<Entry> added;
  std::function<bool(const Entry&)> removes = [](const Entry& /*file*/) { return false; };
  bool keeps_rows = false;       // The files change, and the rows do not.
  std::optional<int> schema_id;  // Set if the schema changes too.
  Properties summary;
};

// Writes the manifests and the list of the table's next snapshot, and adds the snapshot to `change`
// as the current one. Small manifests are merged on the way.
Result<Snapshot> WriteSnapshot(Table& table, Edit edit, Change& change);

}  // namespace tidemark::iceberg
