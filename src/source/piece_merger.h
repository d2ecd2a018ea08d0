#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "row/row.h"
#include "source/snapshot.h"

namespace tidemark {

// Fits the pieces of scans into a stream of changes. It does no I/O. For one thread.
//
// A piece is read in a snapshot of its own, and a marker is written afterwards. Once the stream has
// passed the marker, it has shown every transaction that the snapshot sees, and perhaps others. So
// a row of the piece is still current unless one of those others has changed its key.
class PieceMerger {
 public:
  // The most changed keys that are kept. One more voids the open pieces, which are read again.
  static constexpr size_t kKeysMax = 400'000;

  // Names a piece from before its snapshot is taken until it is closed.
  struct Ticket {
    uint32_t table = 0;
    uint64_t number = 0;
  };

  // An open transaction that has written to a table, and that an earlier attempt may have streamed.
  struct Suspect {
    uint32_t xid = 0;
    uint32_t table = 0;
  };

  // The oldest and the newest of some transaction ids.
  using XidRange = std::pair<uint32_t, uint32_t>;

  // Notes that the stream shows a change of the transaction, to any table.
  void NoteTransaction(uint32_t xid) {
    if (xid != xid_) BeginTransaction(xid);
  }
  // Notes a change of the last noted transaction, as the stream has it.
  void NoteChange(const Row& change) {
    if (!tables_.empty()) NoteKeys(change);
  }
  // Takes a snapshot from any read, to forget the transactions that all later pieces will see.
  void Observe(Snapshot snapshot);

  // The stream can show a transaction before queries see it. Returns the range of those for which
  // that may still be so. A checkpoint has to keep it, for the next attempt's AddSuspects.
  std::optional<XidRange> unseen() const { return unseen_range_; }
  void AddSuspects(const std::vector<Suspect>& suspects);

  // Starts noting the table's changed keys, unless they are noted already.
  Ticket Open(uint32_t table);
  void Close(Ticket ticket);
  // Stops noting the table's keys, which voids its open pieces.
  void Void(uint32_t table);
  bool IsVoid(Ticket ticket) const;
  // Returns a transaction that was streamed before the table's keys were noted, and that `snapshot`
  // does not see. If there is one, the piece has to be read again.
  std::optional<uint32_t> FindUnseen(Ticket ticket, const Snapshot& snapshot) const;
  // Whether the stream has a later version of the key, as JoinKey makes it, than `snapshot` has.
  bool IsOutdated(Ticket ticket, const Snapshot& snapshot, std::string_view key) const;
  // False if IsOutdated is false for every key.
  bool HasChanges(Ticket ticket) const { return !tables_.at(ticket.table).last_writers.empty(); }

 private:
  // A key is known by two hashes, so that noting it allocates nothing.
  using KeyHash = std::pair<size_t, size_t>;

  struct NotedTable {
    uint64_t since = 0;  // The count of tickets and transactions when the noting began.
    // A snapshot that sees a key's last writer sees its earlier ones too.
    absl::flat_hash_map<KeyHash, uint32_t> last_writers;
  };

  struct Streamed {
    uint32_t xid = 0;
    uint32_t table = 0;  // Zero if it may have written to any.
    uint64_t number = 0;
  };

  static KeyHash HashOf(std::string_view key);
  void BeginTransaction(uint32_t xid);
  void NoteKeys(const Row& change);
  void Widen(uint32_t xid);
  void Prune();

  uint64_t count_ = 0;  // Numbers tickets and transactions in one sequence.
  uint32_t xid_ = 0;
  bool is_seen_ = false;  // Every piece sees the transaction `xid_`.

  std::optional<Snapshot> latest_;
  // For each open ticket, a snapshot that is no later than its piece's.
  std::map<uint64_t, std::optional<Snapshot>> floors_;

  std::vector<Streamed> unseen_;

  std::optional<XidRange> unseen_range_;

  std::map<uint32_t, NotedTable> tables_;
  size_t keys_ = 0;
  std::string key_;
};

}  // namespace tidemark
