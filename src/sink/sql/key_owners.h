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

// Tracks which shard owns each key of a mirror, so that a delete removes only its own shard's row.
// For one thread. Every call works inside the connection's transaction, and the constructor's
// references must outlive this object.
// When a key moves between shards, its insert and its delete come in any order, and for a while two
// shards have the key. The target's table tidemark_mirror_keys says whose row the mirror holds for
// each key, and keeps the other shards' rows for that key.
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

  // Removes from `keys`, as JoinKey makes them, those that the shard does not own.
  static Status KeepOwned(pg::Connection& connection, const std::string& feed_id, uint32_t shard,
                          const TableVersion& table, std::vector<std::string>& keys);

  Status CreateTable();

  // Makes this shard the owner of the keys of `rows`. Call it before the rows are applied.
  Status Take(Applier::PackedRows rows);
  // Gives up the keys that those rows have deleted. Call it after the rows are applied.
  Status Release();

 private:
  struct Key {
    std::string_view packed_row;  // The last row that has this key.
    bool is_old = false;          // This is that row's old key, from before an update.
    bool is_deleted = false;
    bool needs_row = false;  // A change leaves a value out, so it needs the existing row.
  };

  std::string DigestOf(const Row& row, bool is_old) const;
  // Puts the mirror's row for the key, if there is one, aside for its present owner, and brings
  // back the row that was put aside for `shard`.
  Status HandOver(const std::string& digest, const std::string& shard);

  pg::Connection& connection_;
  const Applier& applier_;
  const std::string& feed_id_;
  const std::string shard_;
  RowReader reader_;
  std::map<std::string, Key> keys_;  // By digest.
};

}  // namespace tidemark::mirror
