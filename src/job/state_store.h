#pragma once

#include <memory>
#include <optional>
#include <string>

#include "job/record.h"

namespace tidemark {

// Keeps one feed's record, for one owner at a time.
class StateStore {
 public:
  virtual ~StateStore() = default;

  virtual Result<std::optional<JobRecord>> Load() = 0;
  // Atomic, and durable on return.
  virtual Status Save(const JobRecord& record) = 0;
  virtual Status Remove() = 0;
};

// Creates `path` with mode 0700 if it is missing, and locks it against other processes. If it was
// created and stays empty, it is removed again.
Result<std::unique_ptr<StateStore>> OpenStateDirectory(const std::string& path);

// For a feed that is not to outlive the process.
std::unique_ptr<StateStore> MakeMemoryState();

}  // namespace tidemark
