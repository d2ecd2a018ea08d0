#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "base/error.h"
#include "pg/connection.h"
#include "row/batch.h"
#include "sink/sql/applier.h"

namespace tidemark::mirror {

// When a key moves between shards, its insert and its delete come in any order, and for a while two
// shards have it. The target's table tidemark_mirror_keys says whose row the mirror holds for each
// key, and keeps the rows of the other shards that have it. So a delete removes only its own
// shard's row. All of it works inside the connection's transaction.
class KeyOwners {
 public:
  static constexpr const char* kTable = "tidemark_mirror_keys";

  // `feed_id` is the shard's, and is set before any other call.
  KeyOwners(pg::Connection& connection, const Applier& applier, const std::string& feed_id,
            uint32_t shard)
      : connection_(connection),
        applier_(applier),
        feed_id_(feed_id),
        shard_(std::to_string(shard)) {}

  Status CreateTable();

  // Before `rows` are applied: makes their keys this shard's.
  Status Take(Applier::PackedRows rows);
  // After that: gives up the keys that they have deleted.
  Status Release();

 private:
  struct Key {
    std::string_view packed_row;  // The last that has it.
    bool is_old = false;          // That row has moved away from it.
    bool is_deleted = false;
    bool needs_row = false;  // A change to it leaves a value out.
  };

  std::string DigestOf(const Row& row, bool is_old) const;
  // Puts the mirror's row aside for its owner, if it has one, and brings back that of `shard`.
  Status HandOver(const std::string& digest, const std::string& shard);

  pg::Connection& connection_;
  const Applier& applier_;
  const std::string& feed_id_;
  const std::string shard_;
  RowReader reader_;
  std::map<std::string, Key> keys_;  // By digest.
};

}  // namespace tidemark::mirror
