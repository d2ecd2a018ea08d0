#pragma once

#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "source/poller/leases.h"
#include "source/table_status.h"

namespace tidemark::poller {

using Tables = std::map<uint32_t, const Lease*>;  // By storage id.

// Tracks a feed's tables through time. The list moves in steps: the timestamps at which a
// definition that concerns the feed changes, or a later scan is due. Between two steps every lease
// stays valid. One thread changes the list; others may use leases() at any time.
class Watchlist {
 public:
  // `roster` comes from a checkpoint that needs the history from `needed` on. The caller holds that
  // history.
  Watchlist(const store::Catalog& catalog, Targets targets, SourceOptions options, Roster roster,
            Timestamp needed);

  const SourceOptions& options() const { return options_; }
  const Roster& roster() const { return roster_; }
  LeaseManager& leases() { return leases_; }

  // The tables whose changes are delivered now.
  const Tables& current() const { return current_; }

  // The first step in `window`.
  std::optional<Timestamp> NextStep(store::Window window) const;

  // Takes the step, adds its notices to `notices`, and returns the checkpoint's entries that
  // change. After an error, discard the watchlist.
  Result<SourceState> Follow(Timestamp step, RowBatch& notices);

  // ToScan returns the tables whose scans begin at `step`. Call MarkBegun once they have.
  Tables ToScan(Timestamp step);
  void MarkBegun(Timestamp step);

  // Sets Member::scan_from, and adds the changed entry to `state`.
  void SetScanFrom(uint32_t table_id, std::optional<std::string> key, SourceState& state);
  // The tables that have a Member::scan_from.
  const std::set<uint32_t>& scanning() const { return scanning_; }
  bool IsHeld(uint32_t table_id) const { return held_.contains(table_id); }
  // Whether a table is being scanned or is held, so that nothing may be resolved.
  bool holds_back() const { return !scanning_.empty() || !held_.empty(); }
  // Sets or removes a rescan, which counts as taken up, and adds the changed entries to `state`.
  void SetRescan(uint64_t number, std::optional<Rescan> rescan, SourceState& state);
  // Null unless the table's changes are delivered now, or it is held.
  const Lease* LeaseOf(uint32_t table_id) const;

  // The named tables and families that are not there, and the tables that the rules keep out.
  std::vector<Error> Missing() const;
  // The tables that are held since the rules do not fit them.
  std::vector<TableTrouble> Troubles() const;

  // Tells a copy of the tables which columns an ALTER has hashed, held back or let through.
  Event AnnounceNewRules(Timestamp at);
  // Forgets the filters from before an ALTER if their scans are done by `position`, and returns the
  // entries that change. The leases keep those filters.
  SourceState ForgetFormerFilters(Timestamp position);

 private:
  bool IsNamed(const std::string& table) const { return named_.contains(table); }
  bool OwesScan(uint32_t table_id, Timestamp position) const;
  bool Wants(const std::string& table) const;
  bool MayJoin(const store::Descriptor& table) const;
  bool LosesExcludedName(const store::Descriptor& table) const;

  Status Notify(Operation operation, const Lease& lease, Timestamp step, RowBatch& notices) const;
  Status Leave(const Lease& lease, Timestamp step, RowBatch& notices);
  Status Alter(const Lease& old, Timestamp step, RowBatch& notices);
  Status Join(const store::Descriptor& table, RowBatch& notices);
  Status Restart(uint32_t id, Timestamp step, RowBatch& notices);
  void OweScan(uint32_t id, Timestamp step);
  void Activate(const Lease& lease);

  const store::Catalog& catalog_;
  const Targets targets_;
  const SourceOptions options_;
  const RuleBinder binder_{targets_, options_};
  std::set<std::string> named_;
  Roster roster_;
  LeaseManager leases_;
  std::map<std::string, uint32_t> ids_;      // The members' table ids, by name.
  std::map<uint32_t, const Lease*> active_;  // Those of `current_` and the held, by table id.
  Tables current_;
  std::map<Timestamp, std::vector<uint32_t>> scans_;
  std::set<uint32_t> scanning_;
  std::set<uint32_t> held_;
  std::set<uint32_t> changed_;
  std::deque<TableVersion> shown_;  // See BoundRules::shown.
};

}  // namespace tidemark::poller
