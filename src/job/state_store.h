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

// `path` is in a directory that the caller has locked.
std::unique_ptr<StateStore> MakeFileState(std::string path);

// Like MakeFileState, for a job's own record. Until the job is released, a second file, the
// identity file, names what the feed has at its source, and a missing record is an error.
std::unique_ptr<StateStore> MakeFeedState(const std::string& path);
// If the record at `path` is missing, returns its identity file's record, which is enough to drop
// the feed. Otherwise returns nothing.
Result<std::optional<JobRecord>> ReadIdentityFile(const std::string& path);
inline constexpr const char* kIdentitySuffix = ".id";

// Keeps nothing, for a feed that is not to outlive the process.
std::unique_ptr<StateStore> MakeMemoryState();

}  // namespace tidemark
