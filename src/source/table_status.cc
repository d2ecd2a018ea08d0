#include "source/table_status.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"

namespace tidemark {

std::string TableTrouble::ToString() const {
  const std::string blocker =
      blocking_pid == 0 ? "" : fmt::format(" (blocked by session {})", blocking_pid);
  return Error{fmt::format("waiting for the table {}: {}{}", table, error.cause, blocker),
               error.remedy}
      .ToString();
}

void TableStatus::SetWarnings(const std::vector<Error>& warnings) {
  std::set<std::string> causes;
  const std::lock_guard lock(mutex_);
  for (const Error& warning : warnings) {
    if (causes.insert(warning.cause).second && !warnings_.contains(warning.cause))
      LogWarning(warning);
  }
  warnings_ = std::move(causes);
}

void TableStatus::NoteFailedRescan(const std::string& table, const Error& reason) {
  const Error error{fmt::format("the rescan of {} has ended early: {}", table, reason.cause),
                    "mend that, and run RESCAN again"};
  LogWarning(error);
  const std::lock_guard lock(mutex_);
  failed_rescan_ = error.cause;
}

void TableStatus::ForgetFailedRescan() {
  const std::lock_guard lock(mutex_);
  failed_rescan_.reset();
}

std::optional<std::string> TableStatus::SummarizeWarnings() const {
  const std::lock_guard lock(mutex_);
  const size_t count = warnings_.size() + (failed_rescan_ ? 1 : 0);
  if (count == 0) return std::nullopt;
  const std::string& first = failed_rescan_ ? *failed_rescan_ : *warnings_.begin();
  return count == 1 ? first : fmt::format("{}, and {} more in the log", first, count - 1);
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
    if (told.insert(trouble.table + trouble.error.cause).second)
      LogWarning("{}", trouble.ToString());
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
  return {troubles_.begin(), troubles_.begin() + std::min<ptrdiff_t>(std::ssize(troubles_), 100)};
}

Error TableIsGone(std::string_view name) {
  return {fmt::format("the table {} is gone", name), "a new one of that name will join the feed"};
}

}  // namespace tidemark
