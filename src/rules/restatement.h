#pragma once

#include <vector>

#include "rules/bound.h"

namespace tidemark {

// The targets and the query that an ALTER CHANGEFEED states again. Their rules are bound anew, to
// the columns that have those names now.
struct Restatement {
  struct Item {
    Target is;
    Target was;
    bool is_added = false;  // The target comes from ADD, and applies only to a table that joins.
  };

  std::vector<Item> targets;
  bool has_query = false;

  // Removes from a table's rules those that are replaced, and those that have to be bound again.
  // `path` is null for a table that is not in the feed.
  void Unbind(const StatedRules& stated, const TablePath* path, bool joins,
              BoundRules& rules) const;
};

}  // namespace tidemark
