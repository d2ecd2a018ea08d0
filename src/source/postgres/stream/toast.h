#pragma once

#include <map>
#include <vector>

#include "base/units.h"
#include "pg/connection.h"
#include "pg/planner_path.h"
#include "source/batch_writer.h"

namespace tidemark::pg {

// Reads from the table the large values that updates have left out of the log. A value may thus be
// newer than its row. A cell stays unavailable if its row or its column is gone. For one thread.
// The connection must outlive the fetcher.
class ToastFetcher {
 public:
  explicit ToastFetcher(Connection& connection) : connection_(connection) {}

  // Fills in the unavailable cells, and appends all of `rows` to `out`, in order. First waits until
  // queries can see the transactions `xids`, since the stream may show a transaction before queries
  // do.
  Status Complete(const RowBatch& rows, const std::vector<uint32_t>& xids, BatchWriter& out);

 private:
  // A table version's columns and key, as the live catalog names them.
  struct Lookup {
    std::string from_where;          // Empty if the rows cannot be found.
    std::vector<std::string> names;  // Quoted. Empty for a column that is gone.
  };

  Result<const Lookup*> LookupFor(const TableVersion& table);
  // Fetches the values for some of the incomplete rows from `offset` on, and at least for the
  // first.
  Result<std::vector<Rows>> Fetch(const RowBatch& rows, size_t offset);
  Result<Statement> StatementFor(const Row& row);

  Connection& connection_;
  PlannerPath path_;
  Instant path_due_;
  std::map<const TableVersion*, Lookup> lookups_;
  // How many statements go in one round trip. The number adapts to the size of the values.
  size_t statements_ = 8;
};

}  // namespace tidemark::pg
