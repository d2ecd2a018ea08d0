#pragma once

#include <set>
#include <span>
#include <string>

#include "pg/connection.h"
#include "pg/planner_path.h"
#include "source/postgres/catalog/queries.h"
#include "source/postgres/config.h"
#include "source/postgres/scan/key_reader.h"
#include "source/postgres/scan/piece.h"

namespace tidemark::pg {

// The size to aim at for a piece. A sink that commits checkpoints gets each piece in one go.
uint64_t PieceBytes(const Config& config);

// Reads pieces on one connection, each in a short snapshot of its own. It waits only a moment for a
// lock, and never for the sink. For one thread. `config` must outlive it.
class PieceWorker {
 public:
  PieceWorker(const Config& config, bool with_stored_generated, Connection connection)
      : config_(config),
        with_stored_generated_(with_stored_generated),
        connection_(std::move(connection)) {}

  // Fills in all of `read` but the marker. Returns whether the worker can be used again.
  bool Read(PieceRead& read);

 private:
  // These return false if the piece is overtaken.
  Result<bool> Read(const ByBlocks& request, PieceRead& read);
  Result<bool> Read(const ByKeys& request, PieceRead& read);
  Result<bool> Read(const ByCopy& request, PieceRead& read);

  Status Begin(PieceRead& read);
  Result<std::string> FindMatches(const ByBlocks& request, const RelationInfo& leaf,
                                  PieceRead& read);
  // Reads the rows of the first keys, as many as fill a piece, and sets `count` to their number.
  // The keys at the indexes `absent` are deleted even if they have rows.
  Result<bool> ReadKeys(std::span<const std::string> keys, const std::set<size_t>& absent,
                        PieceRead& read, size_t& count);

  const Config& config_;
  const bool with_stored_generated_;
  Connection connection_;
  KeyReader key_reader_{connection_};
  PlannerPath path_;
  Instant path_due_;
};

}  // namespace tidemark::pg
