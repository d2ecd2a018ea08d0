#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <vector>

#include "log/writer.h"
#include "source/postgres/capture/board.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/capture/records.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {

// Finds each table's Coverage, and keeps it in the log. For one thread. The constructor's
// references must outlive it.
class CoverageWatch {
 public:
  CoverageWatch(Connection& connection, changelog::Writer& log)
      : connection_(connection), log_(log) {}

  // Takes a note that stands at the log's end.
  Status Load(Oid root, std::string_view note);

  // Takes a table's new facts.
  Status NoteFacts(const TableFacts& facts, bool was_awaited);
  Status NoteLeft(Oid root, bool is_dropped, Timestamp now);
  // Forgets the tables that were dropped before `oldest`.
  Status ForgetDropped(Timestamp oldest);

  // Call this after each look. Returns whether a table needs the next heartbeat.
  Result<bool> AfterLook(const FactsByTable& tables, const Snapshot& snapshot,
                         const Heartbeat& heartbeat);
  // A table counts as covered only once it is among the `settled` ones, which a cursor chooses
  // from.
  Status AtHeartbeat(const FactsByTable& tables, const FactsByTable& settled, uint64_t number,
                     Timestamp clock);
  // See Survey::awaited.
  std::map<Oid, int64_t> Awaited() const;
  // Returns each table's Reach, or null if that is as at the last call.
  std::shared_ptr<const ReachByTable> TakeReach();

 private:
  // A published leaf that is not complete. For a table with no such leaf, its root.
  struct Wait {
    Oid membership = 0;
    std::vector<Writer> writers;
    uint64_t marker = UINT64_MAX;  // Set once no writer is left.
  };

  Status Save(Oid root);

  Connection& connection_;
  changelog::Writer& log_;
  std::map<Oid, Coverage> tables_;
  std::set<Oid> changed_;                     // The tables with new facts.
  std::map<Oid, std::map<Oid, Wait>> waits_;  // By table and leaf.
  bool has_new_reach_ = true;
};

}  // namespace tidemark::pg
