#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"

namespace tidemark {

// The targets that a running feed does not read: names with no table, and tables that a pattern
// skips. For any number of threads.
class MissingTables {
 public:
  // Logs the reasons that are new.
  void Set(const std::vector<Error>& reasons);

  // For a job's status.
  std::optional<std::string> Summary() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> causes_;
};

Error TableIsGone(std::string_view name);

}  // namespace tidemark
