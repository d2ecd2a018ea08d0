#include "source/postgres/catalog/view.h"

#include "source/postgres/capture/records.h"

namespace tidemark::pg {

Status CatalogView::Load(const changelog::Notes& notes) {
  for (const auto& [key, note] : notes) {
    const auto [subject, id] = key;
    const bool is_latest = subject == kSettledNote && !notes.contains({kFoundNote, id});
    TM_TRY(Take(is_latest ? kFoundNote : subject, id, note));
  }
  return {};
}

Status CatalogView::Take(char subject, Oid id, std::string_view note) {
  if (note.empty()) return {};
  if (subject == kFoundNote) return TakeFacts(id, note);
  if (subject != kLookNote) return {};
  TM_ASSIGN(logged_.look, DecodeLook(note));
  return {};
}

Status CatalogView::TakeFacts(Oid root, std::string_view note) {
  const bool was_kept = facts_->erase(root) > 0;
  if (note == kNoFacts) return {};
  const FeedCatalog& catalog = tables_.catalog();
  TM_ASSIGN(const ListedTable table, DecodeListing(note));
  const auto is_joining = [&](const WatchedTable& joined) { return joined.root() == root; };
  if (was_kept || catalog.tables.contains(root) || catalog.names.contains(table.path) ||
      catalog.rules.entries().contains(root) || config_.targets.Excludes(table.path) ||
      (!table.is_partition && config_.targets.MatchesPattern(table.path)) ||
      (catalog.pending && std::ranges::any_of(catalog.pending->joined, is_joining))) {
    TM_ASSIGN((*facts_)[root], DecodeFacts(note));
  }
  return {};
}

const CatalogImage* CatalogView::Current() {
  const FeedCatalog& catalog = tables_.catalog();
  const auto is_new_enough = [&](const Look& look) {
    return look.began >= catalog.described_at && look.ended >= catalog.judged_at &&
           !look.heartbeats.empty();
  };
  present_ = config_.options.needs.exact_copy || logged_.look.began < catalog.described_at
                 ? board_.survey()
                 : nullptr;
  if (present_ != nullptr && is_new_enough(present_->image.look)) return &present_->image;
  present_.reset();
  return is_new_enough(logged_.look) ? &logged_ : nullptr;
}

const CatalogImage& CatalogView::Best() {
  if (const CatalogImage* image = Current()) return *image;
  present_ = board_.survey();
  return present_ != nullptr ? present_->image : logged_;
}

}  // namespace tidemark::pg
