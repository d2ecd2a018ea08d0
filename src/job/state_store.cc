#include "job/state_store.h"

#include "base/file.h"

namespace tidemark {
namespace {

class FileState final : public StateStore {
 public:
  explicit FileState(std::string path) : path_(std::move(path)) {}

  Result<std::optional<JobRecord>> Load() override {
    TM_ASSIGN(const auto stored, ReadFile(path_));
    if (!stored) return std::optional<JobRecord>();
    auto record = ParseRecord(*stored);
    if (!record) return record.error().In("cannot use the state file " + path_);
    return std::optional(*std::move(record));
  }

  Status Save(const JobRecord& record) override {
    std::string contents = SerializeRecord(record);
    TM_TRY(UpdateFile(path_, std::exchange(written_, {}), contents));
    written_ = std::move(contents);
    return {};
  }
  Status Remove() override { return RemoveFile(path_); }

 private:
  const std::string path_;
  std::string written_;  // Empty unless the file is known to hold it.
};

class MemoryState final : public StateStore {
 public:
  Result<std::optional<JobRecord>> Load() override { return std::optional<JobRecord>(); }
  Status Save(const JobRecord& /*record*/) override { return {}; }
  Status Remove() override { return {}; }
};

}  // namespace

std::unique_ptr<StateStore> MakeFileState(std::string path) {
  return std::make_unique<FileState>(std::move(path));
}

std::unique_ptr<StateStore> MakeMemoryState() { return std::make_unique<MemoryState>(); }

}  // namespace tidemark
