#include "source/table_status.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "base/log.h"

namespace tidemark {
namespace {

constexpr size_t kListedMax = 100;

}  // namespace

Error TableTrouble::ToError() const {
  const std::string blocker =
      blocking_pid == 0 ? "" : fmt::format(" (blocked by session {})", blocking_pid);
  return {fmt::format("waiting for the table {}: {}{}", table, error.cause, blocker), error.remedy};
}

void TableStatus::SetWarnings(const std::vector<Error>& warnings) {
  std::map<std::string, Error> by_cause;
  const std::lock_guard lock(mutex_);
  for (const Error& warning : warnings) {
    if (by_cause.emplace(warning.cause, warning).second && !warnings_.contains(warning.cause) &&
        !is_muted_)
      LogWarning(warning);
  }
  warnings_ = std::move(by_cause);
}

void TableStatus::NoteFailedRescan(const std::string& table, const Error& reason) {
  const Error error{fmt::format("the rescan of {} has ended early: {}", table, reason.cause),
                    "mend that, and run RESCAN again"};
  LogWarning(error);
  const std::lock_guard lock(mutex_);
  failed_rescan_ = error;
}

void TableStatus::ForgetFailedRescan() {
  const std::lock_guard lock(mutex_);
  failed_rescan_.reset();
}

std::vector<Error> TableStatus::warnings() const {
  const std::lock_guard lock(mutex_);
  std::vector<Error> listed;
  if (failed_rescan_) listed.push_back(*failed_rescan_);
  for (auto next = warnings_.begin(); next != warnings_.end() && listed.size() < kListedMax; ++next)
    listed.push_back(next->second);
  return listed;
}

void TableStatus::SetStartWait(std::optional<Error> wait) {
  const std::lock_guard lock(mutex_);
  start_wait_ = std::move(wait);
}

std::optional<Error> TableStatus::start_wait() const {
  const std::lock_guard lock(mutex_);
  return start_wait_;
}

void TableStatus::SetTroubles(std::vector<TableTrouble> troubles) {
  const std::lock_guard lock(mutex_);
  std::set<std::string> told;
  std::set<std::string> mended;
  for (const TableTrouble& old : troubles_) {
    told.insert(old.table + old.error.cause);
    mended.insert(old.table);
  }
  for (const TableTrouble& trouble : troubles) {
    mended.erase(trouble.table);
    if (told.insert(trouble.table + trouble.error.cause).second) LogWarning(trouble.ToError());
  }
  for (const std::string& table : mended) LogInfo("no longer waiting for the table {}", table);
  troubles_ = std::move(troubles);
}

void TableStatus::ForgetTroubles() {
  const std::lock_guard lock(mutex_);
  troubles_.clear();
}

std::vector<TableTrouble> TableStatus::troubles() const {
  const std::lock_guard lock(mutex_);
  return {troubles_.begin(),
          troubles_.begin() + std::min<ptrdiff_t>(std::ssize(troubles_), kListedMax)};
}

Error TableIsGone(std::string_view name) {
  return {fmt::format("the table {} is gone", name),
          "a new one of that name will join the feed; if none is to come, DROP it from the feed"};
}

}  // namespace tidemark
