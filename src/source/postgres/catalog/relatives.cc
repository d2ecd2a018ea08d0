#include "source/postgres/catalog/relatives.h"

#include <algorithm>

#include <utility>
#include "source/postgres/catalog/feed_rules.h"

namespace tidemark::pg {

Status RelativesWatch::Look(const CatalogImage& image) {
  const FeedCatalog& catalog = tables_.catalog();
  if (config_.targets.excluded.empty() && !catalog.rules.Applies(config_.rules())) return {};
  std::erase_if(noted_, [&](const auto& entry) { return image.Find(entry.first) == nullptr; });
  for (const auto& [root, facts] : *image.tables) {
    const auto member = catalog.tables.find(root);
    const std::tuple basis(facts, catalog.rules.Find(root),
                           member != catalog.tables.end() && !member->second.has_gap());
    if (std::exchange(noted_[root], basis) == basis) continue;
    tables_.NoteRelatives(*facts);
  }

  std::set<Oid> absent;
  for (const auto& [oid, rules] : catalog.rules.entries()) {
    if (image.Find(oid) == nullptr && !catalog.tables.contains(oid)) absent.insert(oid);
  }
  for (const auto& [root, facts] : *image.tables) {
    for (const Oid partition : facts->tree.descendants) absent.erase(partition);
  }
  return ForgetDropped(std::move(absent));
}

// An image also lacks a table that no feed wanted at the time, so only the server can tell.
Status RelativesWatch::ForgetDropped(std::set<Oid> absent) {
  if (absent.empty() || (std::ranges::includes(absent_, absent) && MonotonicNow() < ask_due_))
    return {};
  ask_due_ = MonotonicNow() + std::chrono::minutes(1);
  TM_ASSIGN(const auto existing, ReadStamps(tables_.connection(), {absent.begin(), absent.end()}));
  for (const Oid oid : absent) {
    if (!existing.contains(oid)) tables_.EditRules().Forget(oid);
  }
  absent_ = std::move(absent);
  return {};
}

}  // namespace tidemark::pg
