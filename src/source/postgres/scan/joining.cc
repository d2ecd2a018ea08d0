#include "source/postgres/scan/joining.h"

#include <algorithm>
#include <utility>

namespace tidemark::pg {
namespace {

// A writer is looked at often for this long, and then counts as the table's trouble.
constexpr Duration kShortWrite = std::chrono::seconds(1);

}  // namespace

Status JoiningLeaves::Look(const Snapshot& snapshot, const std::map<Oid, TableTrouble>& troubled) {
  const Instant now = MonotonicNow();
  std::map<Id, Wait> waits;
  std::map<Oid, Wait*> fresh;
  std::vector<Oid> fresh_leaves;
  for (const auto& [root, table] : tables_.catalog().tables) {
    if (table.has_gap() || troubled.contains(root)) continue;
    for (const WatchedLeaf& leaf : table.leaves) {
      if (!IsNew(leaf.life) || leaf.membership == 0) continue;
      const Id id{leaf.oid, leaf.scan, leaf.membership};
      if (waits.insert(waits_.extract(id)).inserted) continue;
      fresh[leaf.oid] = &(waits[id] = {now});
      fresh_leaves.push_back(leaf.oid);
    }
  }
  waits_ = std::move(waits);
  if (!fresh.empty()) {
    TM_ASSIGN(const std::vector<Writer> writers, FindWriters(connection_, fresh_leaves));
    for (const Writer& writer : writers) fresh.at(writer.relation)->writers.push_back(writer);
  }
  for (auto& [id, wait] : waits_) {
    std::erase_if(wait.writers, [&](const Writer& writer) { return snapshot.Sees(writer.xid); });
    if (wait.writers.empty() && wait.marker == UINT64_MAX) wait.marker = heartbeat_.Mark();
    if (!wait.writers.empty() && now < wait.since + kShortWrite) heartbeat_.Hasten();
    next_marker_ = std::min(next_marker_, wait.marker);
  }
  return {};
}

bool JoiningLeaves::BeginPassed(uint64_t last_heartbeat) {
  std::vector<Oid> begun;
  next_marker_ = UINT64_MAX;
  for (const auto& [id, wait] : waits_) {
    const Oid oid = std::get<0>(id);
    const WatchedTable* table = tables_.Find(oid);
    const WatchedLeaf* leaf = table == nullptr ? nullptr : table->FindLeaf(oid);
    if (wait.marker > last_heartbeat) {
      next_marker_ = std::min(next_marker_, wait.marker);
    } else if (leaf != nullptr && IsNew(leaf->life) &&
               Id(oid, leaf->scan, leaf->membership) == id) {
      begun.push_back(oid);
    }
  }
  tables_.Apply(begun, TableEvent::kScanBegun);
  return !begun.empty();
}

std::vector<TableTrouble> JoiningLeaves::Troubles() const {
  std::vector<TableTrouble> troubles;
  for (const auto& [id, wait] : waits_) {
    if (wait.writers.empty() || MonotonicNow() < wait.since + kShortWrite) continue;
    troubles.push_back({tables_.Find(std::get<0>(id))->name,
                        {"a transaction that wrote to it before it joined the feed is still open"},
                        wait.writers.front().pid});
  }
  return troubles;
}

}  // namespace tidemark::pg
