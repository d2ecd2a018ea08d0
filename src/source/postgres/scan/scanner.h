#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <vector>

#include "source/piece_merger.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/scan/piece_pool.h"
#include "source/postgres/scan/scan.h"
#include "source/postgres/stream/change_reader.h"
#include "source/scan_pace.h"
#include "source/table_status.h"

namespace tidemark::pg {

// Carries out the feed's scans beside its stream. The scans take turns at a few open pieces, which
// other threads read. Between two transactions, a piece whose marker the stream has passed goes
// out, less the keys that have changed meanwhile. A piece that fails is its table's trouble, and is
// tried again.
//
// For one thread. The parts must outlive the scanner.
class Scanner {
 public:
  struct Parts {
    const Config& config;
    Connection& catalog;
    TableSet& tables;
    Heartbeat& heartbeat;
    ChangeReader& reader;
    PieceMerger& merger;
    OwedKeys& owed;
    const ScanPace& pace;
  };

  // `places` and the sorted spans `finished` say what earlier attempts and the first scan have
  // sent.
  Scanner(const Parts& parts, std::map<Oid, ScanPlace> places, std::vector<ResolvedSpan> finished);
  Scanner(const Scanner&) = delete;
  ~Scanner() { parts_.config.scan_progress->End(); }

  // Does what needs no waiting. May be called only between transactions.
  Status Advance();
  bool is_idle() const { return tasks_.empty(); }
  // When to call Advance, if no transaction comes first.
  Instant due() const { return due_; }

  // The stamp of the last rows that resolved timestamps have to cover.
  Timestamp scanned_at() const { return scanned_at_; }
  std::vector<TableTrouble> Troubles() const;

 private:
  struct ScanId {
    enum class Kind : uint8_t { kLeaf, kRescan, kKeys };

    Kind kind = Kind::kLeaf;
    uint32_t number = 0;  // A leaf, a rescan or a table.

    auto operator<=>(const ScanId&) const = default;
  };

  struct Task {
    Oid root = 0;
    std::unique_ptr<Scan> scan;
    Instant retry_at;
    int failures = 0;  // In a row.
    std::optional<TableTrouble> trouble;
  };

  struct OpenPiece {
    ScanId id;
    PieceMerger::Ticket ticket;
    std::shared_ptr<PieceRead> read;
    bool is_judged = false;
    uint64_t offset = 0;  // Of the first row that is not sent.
    size_t index = 0;     // Of that row.
    Timestamp opened;     // The stamp of rows without a key, whose held changes come after them.
  };

  // Makes the tasks agree with the tables, the rescans and the owed keys.
  Status Update();
  void AddLeafTask(Oid leaf);
  Status TurnKeysIntoScans();
  void RemoveUnwanted();
  void ClosePieces(ScanId id);

  Status RequestPieces();
  // Returns whether the piece is still open, and is ready but for its marker.
  Result<bool> Judge(OpenPiece& piece);
  Result<bool> IsValid(const OpenPiece& piece);
  void RetryLater(ScanId id, std::optional<TableTrouble> trouble, Duration pause);
  // Returns whether it has sent anything.
  Result<bool> SendNext();
  bool ClaimStamp(OpenPiece& piece);
  // Returns whether the piece is done.
  Result<bool> SendSlice(OpenPiece& piece);
  Status BeginKeyless(const OpenPiece& piece);
  Status SendHeld(const OpenPiece& piece);
  Status ShowProgress();

  const Parts parts_;
  std::map<Oid, ScanPlace> places_;
  const std::vector<ResolvedSpan> finished_;

  std::map<ScanId, Task> tasks_;
  std::optional<uint64_t> tables_generation_;
  uint64_t owed_generation_ = 0;
  ScanId last_turn_;
  Instant request_due_;
  std::list<OpenPiece> open_;  // In the order of their requests.
  Instant due_ = Instant::max();

  Timestamp stamp_;
  std::map<Oid, ScanId> stamped_;  // By table, the scan that has sent rows with `stamp_`.
  Timestamp scanned_at_;
  // The leaves without a key of which some rows may be sent. A second scan would double those.
  std::set<Oid> half_sent_;
  uint32_t keyless_count_ = 0;
  RowReader row_reader_;
  std::string key_;

  // By table, the size of the scans that have ended since there were none.
  std::map<Oid, uint64_t> finished_bytes_;
  Instant progress_due_;

  PiecePool pool_;  // Last, since its threads use the others.
};

}  // namespace tidemark::pg
