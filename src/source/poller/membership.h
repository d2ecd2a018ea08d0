#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "source/source.h"
#include "store/store.h"

namespace tidemark::poller {

// A table of a feed, as the checkpoint has it. The feed knows it by its id, so it stays with a
// table that is renamed, and never takes another for it.
struct Member {
  std::string topic;
  Timestamp scan_at;        // Of a scan other than the initial one. Zero if there is none.
  bool joins_late = false;  // Its changes count only after that scan.
};

using Members = std::map<uint32_t, Member>;

Result<Members> GetMembers(const SourceState& state);
SourceState ToState(const Members& members);

// The oldest history that a feed still needs.
inline Timestamp NeededBy(const Checkpoint& checkpoint) {
  return std::max(checkpoint.start, checkpoint.frontier);
}

// As Source::Retarget.
Result<Checkpoint> Retarget(store::Store& store, const Options& options, Checkpoint from,
                            const Retargeting& change);

}  // namespace tidemark::poller
