#include "sink/sql/schema/comparison.h"

#include <utility>

namespace tidemark::mirror {
namespace {

// Whether a new object with an old one's name is another thing, and not the old one made anew.
bool HoldsData(Kind kind) {
  using enum Kind;
  return kind == kType || kind == kLabel || kind == kField || kind == kSequence ||
         kind == kIdentity || kind == kGenerated || kind == kPartition;
}

}  // namespace

Comparison::Comparison(const Reading& source, Reading target, Ledger ledger, const Scope& scope)
    : source_(source), target_(std::move(target)), ledger_(std::move(ledger)), scope_(scope) {
  std::map<std::string, const Object*> copies;  // By origin.
  for (const Object& copy : target_.objects()) {
    const std::string* origin = ledger_.OriginOf(copy);
    if (origin != nullptr && IsInScope(copy)) copies.emplace(*origin, &copy);
  }
  for (const Object& object : source.objects()) {
    const Ledger::Entry* entry = ledger_.Find(object.id);
    if (object.kind == Kind::kTable || object.kind == Kind::kColumn || !IsInScope(object) ||
        (entry == nullptr && !object.is_needed)) {
      continue;
    }
    by_id_[object.id] = pairs_.size();
    Pair& pair = pairs_.emplace_back(Pair{&object, nullptr, entry && entry->place.empty()});
    if (const auto copy = copies.extract(object.id)) Join(pair, *copy.mapped(), entry);
  }
  for (Pair& pair : pairs_) {
    const Object* copy = pair.copy == nullptr ? target_.Find(pair.source->key) : nullptr;
    if (copy == nullptr) {
      if (pair.copy == nullptr && !pair.is_lifted) Inherit(*pair.source);
      continue;
    }
    const std::string* origin = ledger_.OriginOf(*copy);
    if (origin == nullptr) {
      Join(pair, *copy, ledger_.Find(pair.source->id));
    } else if (!HoldsData(copy->kind) && copies.erase(*origin) != 0) {
      Join(pair, *copy, ledger_.Find(*origin));
      superseded_.push_back(*origin);
    }
  }
  for (const Object& copy : target_.objects()) {
    const std::string* origin = ledger_.OriginOf(copy);
    if (origin != nullptr && copies.contains(*origin)) stale_.push_back(&copy);
  }
}

// If `object` has the key of a source object that is gone, and whose copy was lifted, it takes over
// the ledger's entry. So the copy is made again.
void Comparison::Inherit(const Object& object) {
  const std::string* origin = ledger_.OriginOf({.key = object.key});
  if (origin == nullptr || by_id_.contains(*origin)) return;
  news_[object.id] = *ledger_.Find(*origin);
  superseded_.push_back(*origin);
}

bool Comparison::IsInScope(const Object& object) const {
  if (object.root.empty()) return true;
  const auto table = scope_.tables.find(object.root);
  return table != scope_.tables.end() && source_.Has(table->first, table->second) &&
         target_.Find("table " + object.root) != nullptr;
}

// Two versions of PostgreSQL may print one definition differently, so the ledger has both texts'
// digests. Without schema=full, a copy stays as the user has it until the source's changes.
void Comparison::Join(Pair& pair, const Object& copy, const Ledger::Entry* entry) {
  const Object& object = *pair.source;
  const Ledger::Entry same{copy.key, copy.place, Ledger::DigestOf(object), Ledger::DigestOf(copy)};
  const bool is_known = entry == nullptr ? !scope_.is_full
                                         : entry->source == same.source &&
                                               (entry->target.empty() ||
                                                entry->target == same.target || !scope_.is_full);
  pair = {&object, &copy, false, object.definition != copy.definition && !is_known};
  Ledger::Entry next = same;
  if (pair.differs) next.source.clear();
  const Ledger::Entry* own = ledger_.Find(object.id);
  if (own == nullptr || *own != next) news_[object.id] = std::move(next);
}

const Comparison::Pair* Comparison::Find(const std::string& source_id) const {
  const auto found = by_id_.find(source_id);
  return found == by_id_.end() ? nullptr : &pairs_[found->second];
}

const Object* Comparison::CopyOf(Kind kind, const std::string& own_id) const {
  const Pair* pair = Find(IdOf(kind, own_id));
  return pair == nullptr ? nullptr : pair->copy;
}

}  // namespace tidemark::mirror
