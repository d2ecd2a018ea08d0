#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "row/table.h"

namespace tidemark {

// Tells a source what a sink's copy of its tables holds, as far as the sink has committed. For any
// number of threads.
class CopyReader {
 public:
  struct Page {
    std::vector<std::string> keys;  // As JoinKey makes them. Any page may have none.
    std::string next;               // The `after` of the next page. Empty at the end.
  };

  struct Renaming {
    TablePath from;
    TablePath to;
    bool is_partitioned = false;
    bool has_successor = false;    // Another of the feed's tables takes the old name.
    bool has_predecessor = false;  // Another of the feed's tables gives up the new name.
  };

  virtual ~CopyReader() = default;
  // Whether the copy can follow a rename, in place of a drop and a scan.
  virtual Result<bool> CanRename(const Renaming& renaming, const std::stop_token& stop) = 0;
  // Whether the copy can remove a partition's rows without being told the partition's bounds. This
  // call does no I/O.
  virtual bool HasPartitions(const TablePath& table) const = 0;
  // Returns some thousands of the keys whose rows meet `condition`. The condition is empty, or one
  // that sql::ParseCondition accepts. `after` is empty for the first page.
  virtual Result<Page> ListKeys(const TableVersion& table, const std::string& condition,
                                const std::string& after, const std::stop_token& stop) = 0;
};

}  // namespace tidemark
