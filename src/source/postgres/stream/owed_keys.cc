#include "source/postgres/stream/owed_keys.h"

#include <fmt/format.h>

#include <iterator>
#include <utility>

#include "base/text.h"
#include "base/units.h"

namespace tidemark::pg {
namespace {

constexpr std::string_view kOwedEntry = "0/scan/whole/";  // The table's OID and the key follow.
constexpr size_t kOwedBytesMax = 512 * kKiB;

std::string EntryOf(Oid root, std::string_view key) {
  std::string name = fmt::format("{}{}/", kOwedEntry, root);
  AppendHex(key, name);
  return name;
}

}  // namespace

OwedKeys::OwedKeys(const SourceState& saved) {
  for (const auto& [entry, value] : saved) {
    std::string_view name = entry;
    if (!ConsumePrefix(name, kOwedEntry)) continue;
    const size_t slash = name.find('/');
    Insert(ParseNumber<Oid>(name.substr(0, slash)).value_or(0),
           ParseHex(name.substr(slash + 1)).value_or(kAllKeys));
  }
  changes_.clear();
}

std::vector<Oid> OwedKeys::Tables() const {
  std::vector<Oid> roots;
  roots.reserve(tables_.size());
  for (const auto& [root, keys] : tables_) roots.push_back(root);
  return roots;
}

std::vector<std::string> OwedKeys::FirstKeys(Oid root, size_t count) const {
  if (!HasTable(root) || HasTooMany(root)) return {};
  const std::set<std::string>& keys = tables_.at(root);
  return {keys.begin(), std::ranges::next(keys.begin(), static_cast<ptrdiff_t>(count), keys.end())};
}

void OwedKeys::Insert(Oid root, const std::string& key) {
  if (!HasTable(root)) ++generation_;
  if (!tables_[root].insert(key).second) return;
  const std::string name = EntryOf(root, key);
  bytes_ += name.size();
  changes_[name] = "1";
}

void OwedKeys::Add(Oid root, const std::string& key) {
  if (HasTooMany(root)) return;
  Insert(root, key);
  if (bytes_ <= kOwedBytesMax) return;
  RemoveTable(root);
  Insert(root, kAllKeys);
}

bool OwedKeys::Remove(Oid root, const std::string& key, SourceState* state) {
  const auto table = tables_.find(root);
  if (table == tables_.end() || table->second.erase(key) == 0) return false;
  if (table->second.empty()) tables_.erase(table);
  const std::string name = EntryOf(root, key);
  bytes_ -= name.size();
  (state != nullptr ? *state : changes_)[name] = "";
  return true;
}

void OwedKeys::RemoveTable(Oid root) {
  while (HasTable(root)) Remove(root, std::string(*tables_.at(root).begin()));
}

void OwedKeys::PutChanges(SourceState& state) {
  for (auto& [name, value] : std::exchange(changes_, {})) state.try_emplace(name, std::move(value));
}

}  // namespace tidemark::pg
