#include "source/postgres/capture/coverage.h"

#include <utility>

namespace tidemark::pg {

Status CoverageWatch::Load(Oid root, std::string_view note) {
  TM_ASSIGN(tables_[root], DecodeCoverage(note));
  changed_.insert(root);
  return {};
}

Status CoverageWatch::Save(Oid root) {
  has_new_reach_ = true;
  return log_.Note(kCoverageNote, root, Encode(tables_.at(root)));
}

Status CoverageWatch::NoteFacts(const TableFacts& facts, bool was_awaited) {
  const Oid root = facts.listed.oid;
  const auto [entry, is_new] = tables_.try_emplace(root, Coverage{.was_awaited = was_awaited});
  Coverage& coverage = entry->second;
  changed_.insert(root);
  const size_t removed = std::erase_if(coverage.complete, [&](const auto& leaf) {
    if (facts.FindLeaf(leaf.first) == nullptr) return true;
    const Membership member = facts.MembershipOf(leaf.first);
    if (member.id == leaf.second) return false;
    coverage.since = {};
    coverage.was_awaited = false;
    return true;
  });
  return is_new || removed > 0 ? Save(root) : Status();
}

Status CoverageWatch::NoteLeft(Oid root, bool is_dropped, Timestamp now) {
  waits_.erase(root);
  const auto found = tables_.find(root);
  if (found == tables_.end()) return {};
  if (is_dropped) {
    found->second.dropped_at = now;
    return Save(root);
  }
  tables_.erase(found);
  has_new_reach_ = true;
  return log_.Note(kCoverageNote, root, "");
}

Status CoverageWatch::ForgetDropped(Timestamp oldest) {
  std::vector<Oid> expired;
  for (const auto& [root, coverage] : tables_) {
    if (!coverage.dropped_at.is_zero() && coverage.dropped_at < oldest) expired.push_back(root);
  }
  for (const Oid root : expired) TM_TRY(NoteLeft(root, false, {}));
  return {};
}

Result<bool> CoverageWatch::AfterLook(const FactsByTable& tables, const Snapshot& snapshot,
                                      const Heartbeat& heartbeat) {
  std::multimap<Oid, Wait*> fresh;
  std::vector<Oid> fresh_leaves;
  for (const Oid root : std::exchange(changed_, {})) {
    if (!tables.contains(root)) continue;
    const TableFacts& facts = *tables.at(root);
    const Coverage& coverage = tables_[root];
    std::map<Oid, Wait> before = std::exchange(waits_[root], {});
    std::map<Oid, Wait>& waits = waits_[root];
    for (const RelationInfo& leaf : facts.tree.leaves) {
      const Membership member = facts.MembershipOf(leaf.oid);
      if (member.id == 0 || coverage.complete.contains(leaf.oid)) continue;
      if (before[leaf.oid].membership == member.id) {
        waits.insert(before.extract(leaf.oid));
      } else {
        fresh.emplace(leaf.oid, &(waits[leaf.oid] = {member.id}));
        fresh_leaves.push_back(leaf.oid);
      }
    }
    if (waits.empty() && coverage.since.is_zero()) waits[root] = {};
    if (waits.empty()) waits_.erase(root);
  }
  if (!fresh.empty()) {
    TM_ASSIGN(const std::vector<Writer> writers, FindWriters(connection_, fresh_leaves));
    for (const Writer& writer : writers) {
      for (auto [wait, end] = fresh.equal_range(writer.relation); wait != end; ++wait)
        wait->second->writers.push_back(writer);
    }
  }

  bool needs_marker = false;
  for (auto& [root, waits] : waits_) {
    for (auto& [leaf, wait] : waits) {
      std::erase_if(wait.writers, [&](const Writer& writer) { return snapshot.Sees(writer.xid); });
      if (!wait.writers.empty() || wait.marker != UINT64_MAX) continue;
      wait.marker = heartbeat.next();
      needs_marker = true;
    }
  }
  return needs_marker;
}

Status CoverageWatch::AtHeartbeat(const FactsByTable& tables, const FactsByTable& settled,
                                  uint64_t number, Timestamp clock) {
  for (auto& [root, waits] : waits_) {
    if (!settled.contains(root)) continue;
    Coverage& coverage = tables_[root];
    const size_t passed = std::erase_if(waits, [&](const auto& entry) {
      const auto& [leaf, wait] = entry;
      if (wait.marker <= number && wait.membership != 0) coverage.complete[leaf] = wait.membership;
      return wait.marker <= number;
    });
    if (passed == 0) continue;
    if (coverage.since.is_zero() && coverage.complete.size() == tables.at(root)->tree.leaves.size())
      coverage.since = clock;
    TM_TRY(Save(root));
  }
  std::erase_if(waits_, [](const auto& entry) { return entry.second.empty(); });
  return {};
}

std::map<Oid, int64_t> CoverageWatch::Awaited() const {
  std::map<Oid, int64_t> awaited;
  for (const auto& [root, waits] : waits_) {
    for (const auto& [leaf, wait] : waits) {
      if (!wait.writers.empty()) awaited[leaf] = wait.writers.front().pid;
    }
  }
  return awaited;
}

std::shared_ptr<const ReachByTable> CoverageWatch::TakeReach() {
  if (!std::exchange(has_new_reach_, false)) return nullptr;
  auto reach = std::make_shared<ReachByTable>();
  for (const auto& [root, coverage] : tables_)
    reach->emplace_hint(reach->end(), root, Reach{coverage.since, coverage.was_awaited});
  return reach;
}

}  // namespace tidemark::pg
