#pragma once

#include <vector>

#include "rules/bound.h"

namespace tidemark {

// What an ALTER CHANGEFEED states anew, so that its names mean the columns of today.
struct Restatement {
  struct Item {
    Target is;
    Target was;
    bool is_added = false;  // The name is as ADD has it, and means only a table that joins.
  };

  std::vector<Item> targets;
  bool has_query = false;

  // Removes from a table's rules those that are replaced, and those that have to be bound again.
  // `path` is null for a table that is not in the feed.
  void Unbind(const StatedRules& stated, const TablePath* path, bool joins,
              BoundRules& rules) const;
};

}  // namespace tidemark
