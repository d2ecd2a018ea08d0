#pragma once

#include <memory>
#include <string>
#include <vector>

#include "source/database.h"

namespace tidemark {

namespace store {
class Store;
}

inline constexpr size_t kShardsMax = 256;

// Where a process's tables are: in the database that SOURCE names, or else in its own store.
struct SourceAddress {
  std::string text;               // SOURCE. It may hold a password.
  store::Store* store = nullptr;  // Must outlive the SourceDatabase.
  CaptureSpace space;             // Needed only to run a feed, or to drop one.
  uint32_t shard = 0;
};

// Chooses the kind of source by `address`. The further shards are of the same kind.
std::unique_ptr<SourceDatabase> OpenSourceDatabase(const SourceAddress& address,
                                                   const std::vector<std::string>& shards = {});

// These traits are for a client that has connected to a server, and so has no SourceDatabase to
// ask.
extern const SourceTraits kPostgresTraits;
extern const SourceTraits kStoreTraits;

}  // namespace tidemark
