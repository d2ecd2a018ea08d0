#include "source/postgres/capture/shared_publication.h"

#include <algorithm>
#include <utility>

#include "source/postgres/admin/publication.h"

namespace tidemark::pg {

Status SharedPublication::Create(Connection& connection) {
  const std::lock_guard lock(work_mutex_);
  if (is_created_) return {};
  TM_TRY(DropPublication(connection, name_));
  TM_TRY(CreatePublication(connection, name_));
  is_created_ = true;
  return {};
}

void SharedPublication::Claim(const std::string& feed_id, std::optional<std::set<Oid>> relations) {
  std::unique_lock lock(mutex_);
  claims_[feed_id] = std::move(relations);
  unpublished_.wait(lock, [this] { return leaving_.empty() || !IsClaimed(leaving_); });
}

void SharedPublication::Forget(const std::string& feed_id) {
  const std::lock_guard lock(mutex_);
  claims_.erase(feed_id);
  is_untidy_ = true;
}

size_t SharedPublication::feed_count() const {
  const std::lock_guard lock(mutex_);
  return claims_.size();
}

bool SharedPublication::IsClaimed(const std::vector<Oid>& line) const {
  return std::ranges::any_of(claims_, [&](const auto& claim) {
    const std::optional<std::set<Oid>>& relations = claim.second;
    return !relations ||
           std::ranges::any_of(line, [&](Oid oid) { return relations->contains(oid); });
  });
}

Result<bool> SharedPublication::Tidy(Connection& connection) {
  const std::lock_guard work(work_mutex_);
  std::unique_lock lock(mutex_);
  std::set<Oid> kept;
  for (const auto& [feed_id, relations] : claims_) {
    if (!relations) return false;
    kept.insert(relations->begin(), relations->end());
  }
  lock.unlock();

  is_untidy_ = true;
  TM_ASSIGN(const auto others, FindOtherTables(connection, name_, {kept.begin(), kept.end()}));
  for (const PublishedTable& table : others) {
    lock.lock();
    const bool is_claimed = IsClaimed(table.line);
    if (!is_claimed) leaving_ = table.line;
    lock.unlock();
    if (is_claimed) continue;
    const Status done = Unpublish(connection, name_, {table.sql_name});
    lock.lock();
    leaving_.clear();
    lock.unlock();
    unpublished_.notify_all();
    TM_TRY(done);
  }
  is_untidy_ = false;
  return !others.empty();
}

}  // namespace tidemark::pg
