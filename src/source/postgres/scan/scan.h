#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include "source/postgres/catalog/table_set.h"
#include "source/postgres/config.h"
#include "source/postgres/scan/piece.h"
#include "source/postgres/stream/owed_keys.h"

namespace tidemark::pg {

// One scan beside the stream. It chooses its pieces and keeps its place, and does no I/O. For one
// thread. The references that it was made with must outlive it.
class Scan {
 public:
  virtual ~Scan() = default;

  // False once the scan has nothing left to send, or another has taken its place.
  virtual bool is_wanted() const = 0;
  // Returns nothing while the next piece depends on an open one, or on the table.
  virtual std::optional<PieceRequest> Next() = 0;
  virtual void NoteRead(const PieceRead& /*read*/) {}
  // Says whether a row that is still current goes out. `state` goes out with it.
  virtual bool Admit(const Row& /*row*/, SourceState& /*state*/) { return true; }
  // Pieces are sent in their order. `state` goes out with the piece's last rows.
  virtual void NoteSent(const PieceRead& read, SourceState& state) = 0;
  // Forgets the pieces that are not sent.
  virtual void Rewind() = 0;
  // Rewinds after a read has failed. Returns whether the scan has found a way around the failure.
  virtual bool Recover(const PieceRead& failed) = 0;

  // Whether resolved timestamps wait for the scan.
  virtual bool is_owed() const { return true; }
  virtual ScanExtent extent() const { return {}; }
};

// The scan that a leaf owes. It goes on at `place` if that is still valid, and passes by the sorted
// spans `finished`.
std::unique_ptr<Scan> MakeLeafScan(const Config& config, TableSet& tables, Oid leaf,
                                   const ScanPlace& place,
                                   const std::vector<ResolvedSpan>& finished);
std::unique_ptr<Scan> MakeRescan(const Config& config, TableSet& tables, uint32_t number);
// Reads the rows of a table's owed keys.
std::unique_ptr<Scan> MakeKeyScan(OwedKeys& owed, const TableSet& tables, Oid root);

}  // namespace tidemark::pg
