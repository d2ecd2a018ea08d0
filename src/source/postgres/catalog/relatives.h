#pragma once

#include <map>
#include <memory>
#include <set>
#include <tuple>

#include "source/postgres/catalog/image.h"
#include "source/postgres/catalog/table_set.h"

namespace tidemark::pg {

// Keeps track of the tables that a feed's rules have to find again: those that are excluded or
// skipped, and the partitions of those with rules. For one thread. The references must outlive it.
class RelativesWatch {
 public:
  RelativesWatch(const Config& config, TableSet& tables) : config_(config), tables_(tables) {}

  // Notes what is new in the image, and forgets the tables that have been dropped.
  Status Look(const CatalogImage& image);

 private:
  Status ForgetDropped(std::set<Oid> absent);

  const Config& config_;
  TableSet& tables_;
  // What each table was last noted with: its facts, its rules, and whether its rows were sent.
  std::map<Oid, std::tuple<std::shared_ptr<const TableFacts>, Rulebook::Entry, bool>> noted_;
  std::set<Oid> absent_;  // They are not in the image, and existed when that was last asked.
  Instant ask_due_;
};

}  // namespace tidemark::pg
