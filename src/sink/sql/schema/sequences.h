#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "pg/connection.h"

namespace tidemark::mirror {

// Keeps the target's sequences at or ahead of the source's that have their names. For one thread.
class Sequences {
 public:
  // Advances the target's sequences, inside its open transaction. Those that the source does not
  // show, as while a migration has them locked, are left for a later call. With `is_shared`, other
  // shards move them too, and wait until that transaction ends.
  Status Advance(pg::Connection& source, pg::Connection& target, bool is_shared = false);
  // Call this when the target's sequences may have changed.
  void Forget() { listed_until_ = {}; }

 private:
  Instant listed_until_;
  Instant source_due_;
  std::map<std::string, std::string> values_;  // By name: the last value that was passed on.
  bool has_warned_ = false;
};

// Gives the target's sequences named in `copies` exactly the source's states, and advances the
// others. Returns what stands in the way.
Result<std::vector<std::string>> SetSequences(pg::Connection& source, pg::Connection& target,
                                              const std::set<std::string>& copies);

}  // namespace tidemark::mirror
