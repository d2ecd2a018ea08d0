#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/spool.h"
#include "row/batch.h"
#include "source/postgres/scan/key_reader.h"
#include "source/snapshot.h"

namespace tidemark::pg {

// Reads the present rows of some keys, and keeps them until the next round. One read serves all of
// a key's changes. It waits only a moment for a table's lock, and then leaves that table alone for
// a while. For one thread. The connection must outlive it.
class FetchRound {
 public:
  struct Fetched {
    bool is_read = false;  // False if the table was locked, or could not be read.
    KeyedRow row;
    bool sees_change = false;  // The read came after the change had become visible.
  };

  FetchRound(Connection& connection, const SpillSpace& space)
      : connection_(connection), reader_(connection), rows_(space) {}

  // Forgets the last round.
  void Clear();
  // Adds the key of a change. Returns false if the round has no room for another key.
  bool Add(const Row& change);
  // Reads at least the first key of each table.
  Status Fetch();
  // Returns nothing if the round lacks the change's key. The cells are valid until the next call.
  Result<std::optional<Fetched>> Find(const Row& change);

 private:
  struct Entry {
    enum class State : uint8_t { kWanted, kUnread, kMissing, kFound };

    State state = State::kWanted;
    uint64_t offset = 0;  // In `rows_`.
    uint32_t xmin = 0;
    Oid leaf = 0;
  };

  struct TableKeys {
    std::vector<std::string> keys;  // In the order of their first changes.
    absl::flat_hash_map<std::string, Entry> entries;
    std::vector<uint32_t> xids;
    Snapshot snapshot;  // From before the reads.
  };

  Status FetchTable(const TableVersion& table, TableKeys& wanted);
  Status AwaitVisible(TableKeys& wanted);
  bool Keep(const TableVersion& table, const KeyedRow& row, Entry& entry);

  Connection& connection_;
  KeyReader reader_;
  std::map<const TableVersion*, TableKeys> tables_;
  size_t changes_ = 0;
  size_t keys_ = 0;
  size_t keys_max_ = 8;  // Adapts to the size of the rows.
  Spool rows_;
  std::optional<Spool::Reader> row_reader_;
  RowReader unpacker_;
  std::string key_;

  std::map<Oid, Instant> resting_until_;  // By table.
  Instant waits_again_at_;                // When to wait again for commits to become visible.
};

}  // namespace tidemark::pg
