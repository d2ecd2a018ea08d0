#include "cluster/replica.h"

#include <utility>

#include "base/contained.h"
#include "base/wait.h"
#include "cluster/keys.h"

namespace tidemark::cluster {

using namespace std::chrono_literals;

Status Replica::Start(const std::stop_token& stop) {
  TM_TRY(Relist(stop));
  follower_ = std::jthread([this](const std::stop_token& own) { Follow(own); });
  return {};
}

Status Replica::Relist(const std::stop_token& stop) {
  TM_ASSIGN(Listing listing, etcd_.List(stop));
  const std::lock_guard lock(mutex_);
  entries_ = std::move(listing.entries);
  revision_ = listing.revision;
  ++version_;
  changed_.notify_all();
  version_changed_.notify_all();
  return {};
}

void Replica::Apply(Listing changes) {
  const std::lock_guard lock(mutex_);
  const uint64_t before = version_;
  for (auto& [key, stored] : changes.entries) {
    if (!keys::ChangesOften(key)) ++version_;
    if (stored.created == 0) {
      entries_.erase(key);
    } else {
      entries_[key] = std::move(stored);
    }
  }
  revision_ = changes.revision;
  changed_.notify_all();
  if (version_ != before) version_changed_.notify_all();
}

// Logs nothing, since the lease's renewals already report what is wrong with etcd.
void Replica::Follow(const std::stop_token& stop) {
  for (bool is_whole = true; !stop.stop_requested();) {
    const Status followed = Contained([&]() -> Status {
      if (!std::exchange(is_whole, false)) TM_TRY(Relist(stop));
      TM_ASSIGN(is_whole, etcd_.Watch(revision_, std::bind_front(&Replica::Apply, this), stop));
      return {};
    });
    if (!followed || !is_whole) (void)Sleep(100ms, stop);
  }
}

Stored Replica::Find(std::string_view key) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(key);
  return found == entries_.end() ? Stored() : found->second;
}

Status Replica::Await(int64_t revision, const std::stop_token& stop) const {
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, stop, 10s, [&] { return revision_ >= revision; })) return {};
  if (stop.stop_requested()) return Stopped();
  return Error{"etcd does not pass on its changes", "see that a majority of its members are up",
               Retry::kWithBackoff};
}

// Writes a key and waits for that write. A read would give etcd's overall revision, which a watch
// of only this cluster's keys may never reach.
Status Replica::Sync(const std::stop_token& stop) {
  TM_ASSIGN(const Outcome put, etcd_.Commit({}, {{keys::kPing, ""}}, stop));
  return Await(put.revision, stop);
}

uint64_t Replica::version() const {
  const std::lock_guard lock(mutex_);
  return version_;
}

void Replica::AwaitChange(uint64_t version, Duration timeout, const std::stop_token& stop) const {
  std::unique_lock lock(mutex_);
  version_changed_.wait_for(lock, stop, timeout, [&] { return version_ != version; });
}

}  // namespace tidemark::cluster
