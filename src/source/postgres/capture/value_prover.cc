#include "source/postgres/capture/value_prover.h"

#include <tuple>

#include "base/units.h"
#include "source/postgres/admin/publication.h"

namespace tidemark::pg {
namespace {

// The limits on what waits for a marker.
constexpr size_t kHeldBytesMax = 8 * kMiB;
constexpr Duration kMarkerPatience = std::chrono::seconds(1);
constexpr size_t kHeldBatchBytes = 256 * kKiB;

// A column that both the update and the table's row have, and in which they differ.
std::optional<size_t> FindChanged(const Row& update, std::span<const Cell> now) {
  for (size_t position = 0; position < now.size(); ++position) {
    const Cell& was = update.cells[position];
    if (!was.is_unavailable() && !now[position].is_unavailable() && was != now[position])
      return position;
  }
  return std::nullopt;
}

}  // namespace

void ValueProver::Add(const Row& update, Oid relation) {
  if (held_.empty() || held_.back().end || held_.back().updates.size_bytes() >= kHeldBatchBytes)
    held_.emplace_back();
  RowBatch& updates = held_.back().updates;
  const size_t before = updates.size_bytes();
  updates.Append(update);
  held_bytes_ += updates.size_bytes() - before;
  relations_[update.table] = relation;
  later_writes_.Watch(update);
}

void ValueProver::AddEnd(const changelog::Mark& mark) {
  if (held_.empty()) held_.emplace_back();
  held_.back().end = mark;
}

Status ValueProver::Release(bool is_forced) {
  for (; !held_.empty(); held_.pop_front(), offset_ = 0) {
    const Held& first = held_.front();
    for (size_t next = offset_; const Row* update = reader_.Next(first.updates, next);
         offset_ = next) {
      // A round that was read before an update arrived may not have seen that update.
      if (round_bytes_ == 0) round_.Clear();
      TM_ASSIGN(const bool is_done, Complete(*update, is_forced));
      if (!is_done) {
        values_.Flush();
        return {};
      }
      held_bytes_ -= next - offset_;
      round_bytes_ -= next - offset_;
    }
    if (first.end) TM_TRY(values_.End(*first.end));
  }
  round_.Clear();
  later_writes_.Clear();
  values_.Flush();
  return {};
}

Result<bool> ValueProver::Complete(const Row& update, bool is_forced) {
  TM_ASSIGN(auto fetched, round_.Find(update));
  if (!fetched) {
    TM_TRY(BeginRound());
    TM_ASSIGN(fetched, round_.Find(update));
    TM_CHECK(fetched.has_value());
  }
  const Proof proof = Prove(update, *fetched, is_forced);
  if (proof == Proof::kPending) return false;

  using Role = Fill::Entry::Role;
  const std::span<const Cell> now = fetched->row.cells;
  const auto add = [&](Role role, size_t position, Cell cell = {}) {
    const Column& column = update.table->columns[position];
    fill_.entries.push_back({role, column.id, column.name, cell});
  };
  fill_.entries.clear();
  fill_.place = {update.place.last_commit_lsn, update.place.lsn};
  for (const size_t position : update.table->key) add(Role::kPremise, position);
  // A row that is gone, or that differs from the update, has a later change in the stream.
  const std::optional<size_t> changed = FindChanged(update, now);
  fill_.is_last = !fetched->is_read || !fetched->sees_change || (!now.empty() && !changed);
  if (changed && proof != Proof::kOwnVersion) add(Role::kPremise, *changed);
  fill_.leaf = 0;
  if (proof == Proof::kStreamPassed) TM_TRY(ReadEvidence(fetched->row.leaf));
  for (size_t position = 0; position < now.size(); ++position) {
    if (!update.cells[position].is_unavailable()) continue;
    if (now[position].is_unavailable()) {
      add(Role::kGone, position);
    } else if (proof == Proof::kOwnVersion ||
               (proof == Proof::kStreamPassed && !later_writes_.Has(update, position))) {
      add(Role::kValue, position, now[position]);
    }
  }
  fill_.Encode(encoded_);
  TM_TRY(values_.Append(changelog::kEveryTable, encoded_));
  return true;
}

// Reads the keys of the waiting updates, from the next one on.
Status ValueProver::BeginRound() {
  values_.Flush();
  round_.Clear();
  round_bytes_ = held_bytes_;
  marker_.reset();
  evidence_.clear();
  RowReader reader;
  size_t offset = offset_;
  bool has_room = true;
  for (auto held = held_.begin(); has_room && held != held_.end(); ++held, offset = 0) {
    while (const Row* update = reader.Next(held->updates, offset)) has_room &= round_.Add(*update);
  }
  return round_.Fetch();
}

ValueProver::Proof ValueProver::Prove(const Row& update, const FetchRound::Fetched& fetched,
                                      bool is_forced) {
  if (fetched.row.cells.empty()) return Proof::kNone;
  if (fetched.row.xmin == update.place.xid) return Proof::kOwnVersion;
  if (!fetched.sees_change || fetched.row.leaf != relations_.at(update.table)) return Proof::kNone;
  if (marker_ && passed_ >= *marker_) return Proof::kStreamPassed;
  if (is_forced || held_bytes_ > kHeldBytesMax) return Proof::kNone;
  if (!marker_) {
    marker_ = heartbeat_.Mark();
    marker_deadline_ = MonotonicNow() + kMarkerPatience;
  }
  return MonotonicNow() < marker_deadline_ ? Proof::kPending : Proof::kNone;
}

Status ValueProver::ReadEvidence(Oid leaf) {
  if (!evidence_.contains(leaf)) {
    TM_ASSIGN(auto members, ReadMemberships(connection_, access_, {leaf}));
    TM_ASSIGN(const Rows file,
              connection_.Query("SELECT pg_relation_filenode($1::oid)", {std::to_string(leaf)}));
    evidence_[leaf] = {file.Id(0, 0), members[leaf].id};
  }
  fill_.leaf = leaf;
  std::tie(fill_.filenode, fill_.membership) = evidence_[leaf];
  return {};
}

}  // namespace tidemark::pg
