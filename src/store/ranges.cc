#include "store/ranges.h"

#include <algorithm>

namespace tidemark::store {

Status RangeMap::Load(Engine& engine, Timestamp now) {
  TM_ASSIGN(const auto stored, engine.ReadMeta(meta::kRange));
  for (const auto& [start, label] : stored) entries_[start] = {label, now};
  for (const Range& range : All()) SetBytes(range.span.start, engine.ApproximateBytes(range.span));
  return {};
}

Range RangeMap::RangeAt(Entries::const_iterator entry) const {
  const auto next = std::next(entry);
  std::string end = PrefixEnd(StoragePrefix(StorageOf(entry->first)));
  if (next != entries_.end()) end = std::min(end, next->first);
  return {{entry->first, std::move(end)},
          entry->second.label,
          entry->second.newest_write,
          entry->second.bytes};
}

std::vector<Range> RangeMap::Cut(const Span& span) const {
  const std::lock_guard lock(mutex_);
  std::vector<Range> ranges;
  auto entry = entries_.upper_bound(span.start);
  if (entry != entries_.begin() && StorageOf(std::prev(entry)->first) == StorageOf(span.start)) {
    --entry;
  }
  for (; entry != entries_.end() && entry->first < span.end; ++entry) {
    Span& cut = ranges.emplace_back(RangeAt(entry)).span;
    cut = {std::max(cut.start, span.start), std::min(cut.end, span.end)};
  }
  return ranges;
}

std::vector<Range> RangeMap::All() const { return Cut({"", "\xFF"}); }

std::optional<Range> RangeMap::Find(std::string_view key) const {
  const std::lock_guard lock(mutex_);
  const auto next = entries_.upper_bound(key);
  if (next == entries_.begin() || StorageOf(std::prev(next)->first) != StorageOf(key)) return {};
  return RangeAt(std::prev(next));
}

void RangeMap::Stage(const Split& split, Batch& batch) {
  batch.PutMeta(meta::Key(meta::kRange, split.key), split.label);
}

void RangeMap::Add(const Split& split) {
  const std::lock_guard lock(mutex_);
  const auto [entry, added] = entries_.emplace(split.key, Entry{split.label});
  if (!added || split.label.empty()) return;
  Entry& left = std::prev(entry)->second;
  entry->second.newest_write = left.newest_write;
  entry->second.bytes = left.bytes /= 2;
}

void RangeMap::SetBytes(const std::string& start, size_t bytes) {
  const std::lock_guard lock(mutex_);
  entries_.at(start).bytes = bytes;
}

void RangeMap::NoteWrites(const Pairs& pairs, Timestamp timestamp) {
  const std::lock_guard lock(mutex_);
  Entry* current = nullptr;
  auto next = entries_.begin();
  for (PairReader reader(pairs, timestamp); const auto version = reader.Next();) {
    if (current == nullptr || (next != entries_.end() && next->first <= version->row)) {
      next = entries_.upper_bound(version->row);
      current = &std::prev(next)->second;
      current->newest_write = timestamp;
    }
    current->bytes += version->row.size() + version->value.size();
  }
}

void RangeMap::Forget(uint32_t storage_id, Batch& batch) {
  const std::lock_guard lock(mutex_);
  const std::string prefix = StoragePrefix(storage_id);
  batch.DeleteMetaSpan(PrefixSpan(meta::Key(meta::kRange, prefix)));
  entries_.erase(entries_.lower_bound(prefix), entries_.lower_bound(PrefixEnd(prefix)));
}

}  // namespace tidemark::store
