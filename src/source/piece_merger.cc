#include "source/piece_merger.h"

#include <absl/hash/hash.h>

#include <functional>

namespace tidemark {

PieceMerger::KeyHash PieceMerger::HashOf(std::string_view key) {
  return {std::hash<std::string_view>()(key), absl::Hash<std::string_view>()(key)};
}

void PieceMerger::BeginTransaction(uint32_t xid) {
  xid_ = xid;
  const std::optional<Snapshot>& floor = floors_.empty() ? latest_ : floors_.begin()->second;
  is_seen_ = floor && floor->Sees(xid);
  if (is_seen_) return;
  unseen_.push_back({xid, 0, ++count_});
  Widen(xid);
}

void PieceMerger::NoteKeys(const Row& change) {
  const auto noted = tables_.find(change.table->table_id);
  if (is_seen_ || noted == tables_.end()) return;
  for (const std::span<const Cell> cells : {change.cells, change.before}) {
    if (cells.empty()) continue;
    JoinKey(*change.table, cells, key_);
    keys_ += noted->second.last_writers.insert_or_assign(HashOf(key_), xid_).second ? 1 : 0;
  }
  if (keys_ > kKeysMax) Void(noted->first);
}

void PieceMerger::Observe(Snapshot snapshot) {
  latest_ = std::move(snapshot);
  Prune();
}

void PieceMerger::AddSuspects(const std::vector<Suspect>& suspects) {
  for (const auto [xid, table] : suspects) {
    unseen_.push_back({xid, table, 0});
    Widen(xid);
  }
}

void PieceMerger::Widen(uint32_t xid) {
  if (!unseen_range_) unseen_range_ = {xid, xid};
  if (IsOlderXid(xid, unseen_range_->first)) unseen_range_->first = xid;
  if (IsOlderXid(unseen_range_->second, xid)) unseen_range_->second = xid;
}

void PieceMerger::Prune() {
  if (const std::optional<Snapshot>& floor = floors_.empty() ? latest_ : floors_.begin()->second) {
    std::erase_if(unseen_, [&](const Streamed& streamed) { return floor->Sees(streamed.xid); });
    for (auto& [id, table] : tables_) {
      keys_ -= absl::erase_if(table.last_writers,
                              [&](const auto& entry) { return floor->Sees(entry.second); });
    }
  }
  unseen_range_.reset();
  for (const Streamed& streamed : unseen_) Widen(streamed.xid);
}

PieceMerger::Ticket PieceMerger::Open(uint32_t table) {
  floors_[++count_] = latest_;
  tables_.try_emplace(table, NotedTable{count_});
  return {table, count_};
}

void PieceMerger::Close(Ticket ticket) { floors_.erase(ticket.number); }

void PieceMerger::Void(uint32_t table) {
  if (const auto noted = tables_.extract(table)) keys_ -= noted.mapped().last_writers.size();
}

bool PieceMerger::IsVoid(Ticket ticket) const {
  const auto noted = tables_.find(ticket.table);
  return noted == tables_.end() || noted->second.since > ticket.number;
}

std::optional<uint32_t> PieceMerger::FindUnseen(Ticket ticket, const Snapshot& snapshot) const {
  const uint64_t since = tables_.at(ticket.table).since;
  for (const auto& [xid, table, number] : unseen_) {
    if (number < since && (table == 0 || table == ticket.table) && !snapshot.Sees(xid)) return xid;
  }

  return std::nullopt;
}

bool PieceMerger::IsOutdated(Ticket ticket, const Snapshot& snapshot, std::string_view key) const {
  const auto& writers = tables_.at(ticket.table).last_writers;
  const auto writer = writers.find(HashOf(key));
  return writer != writers.end() && !snapshot.Sees(writer->second);
}

}  // namespace tidemark
