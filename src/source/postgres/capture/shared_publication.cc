#include "source/postgres/capture/shared_publication.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "source/postgres/admin/publication.h"

namespace tidemark::pg {
namespace {

constexpr auto kTidyPatience = std::chrono::milliseconds(200);

}  // namespace

Status SharedPublication::Create(Connection& connection, bool with_inserts) {
  const std::lock_guard lock(work_mutex_);
  if (is_created_) return {};
  TM_TRY(DropPublication(connection, name_));
  TM_TRY(CreatePublication(connection, name_, with_inserts));
  is_created_ = true;
  return {};
}

void SharedPublication::Claim(const std::string& feed_id, std::optional<std::set<Oid>> relations) {
  std::unique_lock lock(mutex_);
  const auto is_wanted = [&](Oid oid) { return relations && relations->contains(oid); };
  claims_[feed_id] = relations;
  unpublished_.wait(lock, [&] { return std::ranges::none_of(leaving_, is_wanted); });
}

void SharedPublication::NoteTables(const std::string& feed_id, const std::set<Oid>& roots) {
  const std::lock_guard lock(mutex_);
  if (!std::ranges::includes(roots, std::exchange(roots_[feed_id], roots))) ++departures_;
  tables_.insert(roots.begin(), roots.end());
}

bool SharedPublication::HasHadTable(Oid relation) const {
  const std::lock_guard lock(mutex_);
  return tables_.contains(relation);
}

void SharedPublication::Forget(const std::string& feed_id) {
  const std::lock_guard lock(mutex_);
  claims_.erase(feed_id);
  roots_.erase(feed_id);
  ++departures_;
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
  // The system's clock, since ThreadSanitizer does not know the call that takes the steady one.
  const std::unique_lock work(work_mutex_, std::chrono::system_clock::now() + kTidyPatience);
  is_untidy_ = !work;
  if (!work) return true;
  Result<bool> found = UnpublishOthers(connection);
  if (!found) is_untidy_ = true;
  return found;
}

Result<bool> SharedPublication::UnpublishOthers(Connection& connection) {
  std::unique_lock lock(mutex_);
  std::set<Oid> kept;
  for (const auto& [feed_id, relations] : claims_) {
    if (!relations) {
      is_untidy_ = true;
      return false;
    }
    kept.insert(relations->begin(), relations->end());
  }
  lock.unlock();

  TM_ASSIGN(const auto others, FindOtherTables(connection, name_, {kept.begin(), kept.end()}));
  for (const PublishedTable& table : others) {
    lock.lock();
    const bool is_claimed = IsClaimed(table.line);
    if (!is_claimed) leaving_ = table.line;
    lock.unlock();
    if (is_claimed) continue;
    const Status done = UnpublishTable(connection, table);
    lock.lock();
    leaving_.clear();
    lock.unlock();
    unpublished_.notify_all();
    TM_TRY(done);
  }
  return !others.empty();
}

}  // namespace tidemark::pg
