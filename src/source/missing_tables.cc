#include "source/missing_tables.h"

#include <fmt/core.h>

#include "base/log.h"

namespace tidemark {

void MissingTables::Set(const std::vector<Error>& reasons) {
  std::set<std::string> causes;
  const std::lock_guard lock(mutex_);
  for (const Error& reason : reasons) {
    if (causes.insert(reason.cause).second && !causes_.contains(reason.cause)) LogWarning(reason);
  }
  causes_ = std::move(causes);
}

std::optional<std::string> MissingTables::Summary() const {
  const std::lock_guard lock(mutex_);
  if (causes_.empty()) return std::nullopt;
  if (causes_.size() == 1) return *causes_.begin();
  return fmt::format("{}, and {} more in the log", *causes_.begin(), causes_.size() - 1);
}

Error TableIsGone(std::string_view name) {
  return {fmt::format("the table {} is gone", name), "a new one of that name will join the feed"};
}

}  // namespace tidemark
