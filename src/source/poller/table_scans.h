#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <vector>

#include "base/background.h"
#include "source/batch_writer.h"
#include "source/poller/poller.h"
#include "source/poller/watchlist.h"
#include "source/source.h"
#include "source/table_status.h"
#include "store/store.h"

namespace tidemark::poller {

// Carries on the scans and rescans of a feed beside its changes, one piece at a time and in turns.
// A piece is read at a time that no commit has, once the changes before that time are yielded. So
// it is exact as it is, and holds no history. For one thread. The parts must outlive it.
class TableScans {
 public:
  struct Parts {
    store::Store& store;
    Watchlist& list;
    Poller& poller;
    EventWriter& out;
    ScanProgress& progress;
    TableStatus& status;
    std::shared_ptr<CopyReader> copy_reader;  // Null unless the sink keeps a copy of each table.
    size_t piece_bytes = 0;
  };

  explicit TableScans(Parts parts) : parts_(std::move(parts)) {}
  TableScans(const TableScans&) = delete;
  ~TableScans() { parts_.progress.End(); }

  bool is_active() const {
    return !parts_.list.scanning().empty() || !parts_.list.roster().rescans.empty();
  }
  Status TakeUp(const std::vector<RescanRequest>& requests, const std::stop_token& stop);
  // Polls up to now, and yields one piece, unless now is after `last`. Returns false if no scan can
  // go on yet.
  Result<bool> SendPiece(Timestamp last, const std::stop_token& stop);
  // For a feed that has polled up to its end: yields the rest of the owed scans at that time, and
  // resolves it.
  Status Finish(const std::stop_token& stop);

 private:
  Status SendOwed(uint32_t table_id, Timestamp at, bool is_end, const std::stop_token& stop);
  Result<bool> SendRescan(uint64_t number, Timestamp at, const std::stop_token& stop);
  // Moves `rescan` on, and returns false if it waits for the sink's copy. Resets it at its end.
  Result<bool> WriteRescan(std::optional<Rescan>& rescan, const Lease& lease, Timestamp at,
                           BatchWriter& out, const std::stop_token& stop);
  Status ShowProgress(const std::stop_token& stop);

  const Parts parts_;
  uint32_t last_table_ = 0;
  bool is_rescans_turn_ = false;
  Instant progress_due_;
  Instant listing_due_;
  Background<CopyReader::Page> listing_;  // For the first rescan. They go one after the other.
  uint64_t listed_for_ = 0;
};

}  // namespace tidemark::poller
