#pragma once

#include <map>
#include <optional>
#include <set>
#include <vector>

#include "source/poller/leases.h"

namespace tidemark::poller {

using Tables = std::map<uint32_t, const Lease*>;  // By storage.

// A feed's tables through time. It moves in steps: the timestamps of the definitions that concern
// it, and of its later scans. Between two steps every lease holds.
class Watchlist {
 public:
  // `roster` is that of a checkpoint that needs the history from `needed` on, which is held.
  Watchlist(const store::Catalog& catalog, Targets targets, SourceOptions options, Roster roster,
            Timestamp needed);

  const SourceOptions& options() const { return options_; }
  const Roster& roster() const { return roster_; }
  LeaseManager& leases() { return leases_; }

  // Those whose changes count.
  const Tables& current() const { return current_; }

  // The first step in `window`.
  std::optional<Timestamp> NextStep(store::Window window) const;

  // Takes the step, adds its notices to `notices`, and returns what changes in the checkpoint.
  // After an error, discard it.
  Result<SourceState> Follow(Timestamp step, RowBatch& notices);

  // The tables whose rows are to be sent at `step`, and the end of that.
  Tables ToScan(Timestamp step);
  void MarkScanned(Timestamp step);

  // The named tables and families that are not there.
  std::vector<Error> Missing() const;

 private:
  const Lease* LeaseOf(uint32_t table_id) const;
  bool IsNamed(const std::string& table) const { return named_.contains(table); }
  bool Wants(const std::string& table) const;
  bool GainsWantedName(const store::Descriptor& table) const;

  Status Notify(Operation operation, const Lease& lease, Timestamp step, RowBatch& notices) const;
  Status Leave(const Lease& lease, Timestamp step, RowBatch& notices);
  Status Alter(const Lease& old, Timestamp step, RowBatch& notices);
  Status Join(const store::Descriptor& table, RowBatch& notices);
  void Activate(const Lease& lease);

  const store::Catalog& catalog_;
  const Targets targets_;
  const SourceOptions options_;
  std::set<std::string> named_;
  Roster roster_;
  LeaseManager leases_;
  std::map<std::string, uint32_t> ids_;      // Of the members, by name.
  std::map<uint32_t, const Lease*> active_;  // As `current_`, by table.
  Tables current_;
  std::map<Timestamp, std::vector<uint32_t>> scans_;
  std::set<uint32_t> changed_;
};

}  // namespace tidemark::poller
