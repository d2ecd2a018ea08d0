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

// The same for a whole feed. Until that is released, a second file names what it has at its source,
// and a missing record is an error.
std::unique_ptr<StateStore> MakeFeedState(const std::string& path);
// If the record at `path` is missing, enough of it to drop the feed.
Result<std::optional<JobRecord>> ReadIdentityFile(const std::string& path);
inline constexpr const char* kIdentitySuffix = ".id";

// Keeps nothing, for a feed that is not to outlive the process.
std::unique_ptr<StateStore> MakeMemoryState();

}  // namespace tidemark
