#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"

namespace tidemark {

// Tells the user which targets a running feed does not read: names with no table, and tables that a
// pattern skips. For any number of threads.
class MissingTables {
 public:
  // Replaces the reasons, and logs those that are new.
  void Set(const std::vector<Error>& reasons);

  // One line for a job's status, or nothing if no table is missing.
  std::optional<std::string> Summary() const;

 private:
  mutable std::mutex mutex_;
  std::set<std::string> causes_;
};

Error TableIsGone(std::string_view name);

}  // namespace tidemark
