#include "store/recent_writes.h"

#include <algorithm>

namespace tidemark::store {
namespace {

size_t HeldBytes(const Commit& commit) { return 2 * sizeof commit + commit.pairs.size_bytes(); }

}  // namespace

RecentWrites::Watch::Watch(RecentWrites& list, std::vector<uint32_t> table_ids)
    : list_(list), table_ids_(std::move(table_ids)) {
  const std::lock_guard lock(list_.mutex_);
  list_.watches_.emplace(kAnyDefinition, this);
  for (const uint32_t id : table_ids_) list_.watches_.emplace(id, this);
}

RecentWrites::Watch::~Watch() {
  const std::lock_guard lock(list_.mutex_);
  std::erase_if(list_.watches_, [this](const auto& entry) { return entry.second == this; });
}

void RecentWrites::Watch::Wait(Instant deadline, const std::stop_token& stop) {
  std::unique_lock lock(list_.mutex_);
  changed_.wait_until(lock, stop, deadline, [this] { return woken_; });
  woken_ = false;
}

void RecentWrites::Add(std::shared_ptr<const Commit> commit) {
  const std::lock_guard lock(mutex_);
  bytes_ += HeldBytes(*commit);
  commits_.push_back(std::move(commit));
  for (; bytes_ > bytes_max_; commits_.pop_front()) {
    bytes_ -= HeldBytes(*commits_.front());
    floor_ = commits_.front()->timestamp;
  }
}

void RecentWrites::Wake(const Commit& commit) {
  const std::lock_guard lock(mutex_);
  for (const uint32_t id : commit.table_ids) {
    for (auto [entry, end] = watches_.equal_range(id); entry != end; ++entry) {
      if (!std::exchange(entry->second->woken_, true)) entry->second->changed_.notify_one();
    }
  }
}

std::optional<RecentWrites::Slice> RecentWrites::Read(Window window, size_t bytes_max) const {
  const std::lock_guard lock(mutex_);
  if (window.after < floor_) return std::nullopt;
  Slice slice{.through = window.through};
  size_t bytes = 0;
  for (auto commit = std::ranges::upper_bound(commits_, window.after, {}, &Commit::timestamp);
       commit != commits_.end() && (*commit)->timestamp <= slice.through; ++commit) {
    slice.commits.push_back(*commit);
    bytes += HeldBytes(**commit);
    if (bytes >= bytes_max) slice.through = (*commit)->timestamp;
  }
  return slice;
}

}  // namespace tidemark::store
