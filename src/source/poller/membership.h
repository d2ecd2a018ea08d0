#pragma once

#include <algorithm>
#include <map>
#include <string>

#include "source/source.h"
#include "store/store.h"

// Which tables a feed has, as its checkpoint keeps that.
namespace tidemark::poller {

inline TablePath PathOf(const std::string& table) {
  return {std::string(store::kDatabaseName), "public", table};
}

struct Member {
  std::string name;           // As it joined, which gives its topic.
  uint32_t version_base = 0;  // So that a successor's versions follow its predecessor's.
  Timestamp scan_at;          // Of a scan other than the initial one. Zero if there is none.
  bool joins_late = false;    // Its changes count only after that scan.
};

struct Roster {
  std::map<uint32_t, Member> members;  // By table.
  // The notices and the changes at this timestamp are yielded, though its scans may not be.
  Timestamp followed;
  uint32_t last_version = 0;  // The highest of any table that has left.

  static Result<Roster> Read(const SourceState& state);
  SourceState ToState() const;

  // The entries for all but the members, and the one for a table, which may have left.
  void PutHead(SourceState& state) const;
  void PutMember(uint32_t id, SourceState& state) const;
};

// The oldest history that a feed still needs.
inline Timestamp NeededBy(const Checkpoint& checkpoint) {
  return std::max(checkpoint.start, checkpoint.frontier);
}

// The tables of a feed that starts at `start`.
Result<Roster> FirstRoster(const store::Catalog& catalog, const Targets& targets,
                           const SourceOptions& options, Timestamp start);

// As Source::Retarget.
Result<Checkpoint> Retarget(store::Store& store, const SourceOptions& options, Checkpoint from,
                            const Retargeting& change);

}  // namespace tidemark::poller
