#include "source/postgres/stream/toast.h"

#include <algorithm>
#include <utility>

#include "base/units.h"
#include "source/postgres/admin/publication.h"

namespace tidemark::pg {
namespace {

// The limits on what waits for a marker.
constexpr size_t kHeldBytesMax = 8 * kMiB;
constexpr Duration kMarkerPatience = std::chrono::seconds(1);

// Whether the table's row differs from the change in a cell that both have.
bool HasChangedSince(const Row& change, std::span<const Cell> now) {
  return !std::ranges::equal(change.cells, now, [](const Cell& was, const Cell& is) {
    return was.is_unavailable() || is.is_unavailable() || was == is;
  });
}

}  // namespace

ToastFetcher::ToastFetcher(const Config& config, Connection& connection, const TableSet& tables,
                           Heartbeat& heartbeat, OwedKeys& owed, EventWriter& out)
    : config_(config),
      connection_(connection),
      tables_(tables),
      heartbeat_(heartbeat),
      owed_(owed),
      out_(out),
      writer_(out, connection.stop()),
      round_(connection, config.scan_space) {}

// A scan may skip a row that has changed, so meanwhile values are fetched under `omit` too.
bool ToastFetcher::Wants(const Row& row) const {
  const UnchangedValues policy = config_.options.unchanged_values;
  return (policy == UnchangedValues::kFetch ||
          (policy == UnchangedValues::kOmit && row.awaits_scan)) &&
         row.operation != Operation::kScan && HasUnavailable(row.cells);
}

void ToastFetcher::Prepare(Row& change, uint32_t xid) {
  later_writes_.Note(change);
  if (change.operation != Operation::kUpdate || !HasUnavailable(change.cells)) return;
  if (config_.options.unchanged_values == UnchangedValues::kOmit) {
    // The consumer may still lack a row whose key is owed, or is about to be.
    const Oid root = change.table->table_id;
    change.awaits_scan |= owed_.HasTable(root) || later_writes_.WatchesTable(root);
  }
  if (!Wants(change)) return;
  change.place.xid = xid;
  later_writes_.Watch(change);
}

Status ToastFetcher::Push(Event event, Needs needs) {
  if (held_.empty() && !needs.fetch && owed_.empty()) return Send(std::move(event), needs);
  held_bytes_ += event.rows.capacity_bytes() + sizeof(Held);
  held_.push_back({std::move(event), needs});
  return Release();
}

Status ToastFetcher::Send(Event event, Needs needs) {
  owed_.PutChanges(event.progress.state);
  if (needs.no_owed_key && !owed_.empty()) event.progress.resolved.clear();
  return out_.Push(std::move(event), connection_.stop());
}

Status ToastFetcher::ReleaseHeld(bool is_forced) {
  while (!held_.empty()) {
    Held& first = held_.front();
    const size_t bytes = first.event.rows.capacity_bytes() + sizeof(Held);
    if (first.needs.fetch || !owed_.empty()) {
      TM_ASSIGN(const bool is_done, ReleaseRows(first.event.rows, is_forced));
      if (!is_done) return {};
      first.event.rows = writer_.TakeRows();
    }
    Held done = std::move(first);
    held_.pop_front();
    held_bytes_ -= bytes;
    offset_ = 0;
    if (round_events_ == 1) round_.Clear();
    if (round_events_ > 0) --round_events_;
    TM_TRY(Send(std::move(done.event), done.needs));
  }
  return {};
}

Result<bool> ToastFetcher::ReleaseRows(const RowBatch& rows, bool is_forced) {
  for (size_t next = offset_; const Row* packed = reader_.Next(rows, next); offset_ = next) {
    Row row = *packed;
    if (Wants(row)) {
      TM_ASSIGN(const bool is_settled, Complete(row, is_forced));
      if (!is_settled) return false;
    }
    if (owed_.HasTable(row.table->table_id) && !IsNotice(row.operation) &&
        row.operation != Operation::kDelete) {
      if (HasUnavailable(row.cells)) {
        row.awaits_scan = true;
      } else {
        JoinKey(*row.table, row.cells, key_);
        owed_.Remove(row.table->table_id, key_);
      }
    }
    TM_TRY(writer_.Append(row));
  }
  return true;
}

Result<bool> ToastFetcher::Complete(Row& row, bool is_forced) {
  TM_ASSIGN(auto fetched, round_.Find(row));
  if (!fetched) {
    TM_TRY(BeginRound());
    TM_ASSIGN(fetched, round_.Find(row));
    TM_CHECK(fetched.has_value());
  }
  TM_ASSIGN(const Proof proof, Prove(row, *fetched, is_forced));
  if (proof == Proof::kPending) return false;

  const std::span<const Cell> now = fetched->row.cells;
  // A row that is gone, or that differs from the change, has a later change in the stream.
  const bool is_last =
      !fetched->is_read || !fetched->sees_change || (!now.empty() && !HasChangedSince(row, now));
  bool is_owed = now.empty() && is_last;
  cells_.assign(row.cells.begin(), row.cells.end());
  for (size_t position = 0; position < now.size(); ++position) {
    if (!cells_[position].is_unavailable() || now[position].is_unavailable()) continue;
    if (proof == Proof::kOwnVersion ||
        (proof == Proof::kStreamPassed && !later_writes_.Has(row, position))) {
      cells_[position] = now[position];
    } else {
      is_owed = is_last;
    }
  }
  row.cells = cells_;
  // A scan may have skipped the row, and its later changes may lack the value too.
  is_owed |= row.awaits_scan && HasUnavailable(cells_);
  if (is_owed) {
    JoinKey(*row.table, row.cells, key_);
    owed_.Add(row.table->table_id, key_);
  }
  return true;
}

// Reads the keys of the waiting rows, from the next one on.
Status ToastFetcher::BeginRound() {
  round_.Clear();
  round_events_ = held_.size();
  marker_.reset();
  has_only_logged_changes_.clear();
  RowReader reader;
  size_t offset = offset_;
  bool has_room = true;
  for (auto held = held_.begin(); has_room && held != held_.end(); ++held, offset = 0) {
    while (const Row* row = held->needs.fetch ? reader.Next(held->event.rows, offset) : nullptr) {
      if (Wants(*row)) has_room &= round_.Add(*row);
    }
  }
  return round_.Fetch();
}

Result<ToastFetcher::Proof> ToastFetcher::Prove(const Row& row, const FetchRound::Fetched& fetched,
                                                bool is_forced) {
  if (fetched.row.cells.empty()) return Proof::kNone;
  if (fetched.row.xmin == row.place.xid) return Proof::kOwnVersion;
  if (!fetched.sees_change) return Proof::kNone;
  if (marker_ && passed_ >= *marker_) {
    TM_ASSIGN(const bool is_sure, HasOnlyLoggedChanges(fetched.row.leaf));
    return is_sure ? Proof::kStreamPassed : Proof::kNone;
  }
  if (is_forced || held_bytes_ > kHeldBytesMax) return Proof::kNone;
  if (!marker_) {
    marker_ = heartbeat_.Mark();
    marker_deadline_ = MonotonicNow() + kMarkerPatience;
  }
  return MonotonicNow() < marker_deadline_ ? Proof::kPending : Proof::kNone;
}

// A rewrite, or a time out of the publication, changes values with no trace in the stream.
Result<bool> ToastFetcher::HasOnlyLoggedChanges(Oid leaf) {
  const auto [known, is_new] = has_only_logged_changes_.try_emplace(leaf, false);
  const WatchedTable* table = tables_.FindFollowed(leaf);
  if (table == nullptr || table->has_gap()) return false;
  if (!is_new) return known->second;
  const WatchedLeaf* watched = table->FindLeaf(leaf);
  TM_ASSIGN(auto members, ReadMemberships(connection_, config_, {leaf}));
  TM_ASSIGN(const Rows file,
            connection_.Query("SELECT pg_relation_filenode($1::oid)", {std::to_string(leaf)}));
  known->second = watched != nullptr && !IsNew(watched->life) &&
                  file.Id(0, 0) == watched->filenode && members[leaf].id == watched->membership &&
                  !members[leaf].filtered;
  return known->second;
}

}  // namespace tidemark::pg
