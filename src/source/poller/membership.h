#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "source/source.h"
#include "store/store.h"

// The list of a feed's tables, as its checkpoint keeps it.
namespace tidemark::poller {

inline TablePath PathOf(const std::string& table) {
  return {std::string(store::kDatabaseName), "public", table};
}

struct Member {
  std::string name;  // The table's name when it joined, which gives its topic.
  // Added to the descriptor's version, so that a successor's versions follow its predecessor's.
  uint32_t version_base = 0;
  Timestamp scan_at;        // The time of a scan other than the initial one. Zero if there is none.
  bool joins_late = false;  // The table's changes are delivered only after that scan.
};

struct Roster {
  std::map<uint32_t, Member> members;  // By table id.
  // The last step whose notices and changes have been yielded. Its scans may be unfinished.
  Timestamp followed;
  uint32_t last_version = 0;  // The highest version of any table that has left.

  static Result<Roster> Read(const SourceState& state);
  SourceState ToState() const;

  // PutHeader writes the entry for all but the members. PutMember writes one table's entry, or
  // removes it if the table has left.
  void PutHeader(SourceState& state) const;
  void PutMember(uint32_t id, SourceState& state) const;
};

// The oldest history that a feed still needs.
inline Timestamp NeededBy(const Checkpoint& checkpoint) {
  return std::max(checkpoint.start, checkpoint.frontier);
}

// The tables of a feed that starts at `start`.
Result<Roster> FirstRoster(const store::Catalog& catalog, const Targets& targets,
                           const SourceOptions& options, Timestamp start);

// Implements Source::Retarget for the store.
Result<Checkpoint> Retarget(store::Store& store, const SourceOptions& options, Checkpoint from,
                            const Retargeting& change);

}  // namespace tidemark::poller
