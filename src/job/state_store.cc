#include "job/state_store.h"

#include <unistd.h>

#include "base/file.h"

namespace tidemark {
namespace {

class StateDirectory final : public StateStore {
 public:
  StateDirectory(std::string path, FileDescriptor lock, bool created)
      : path_(std::move(path)), file_(path_ + "/feed"), lock_(std::move(lock)), created_(created) {}
  ~StateDirectory() override {
    if (created_) rmdir(path_.c_str());  // Fails unless it is empty.
  }

  Result<std::optional<JobRecord>> Load() override {
    TM_ASSIGN(const auto stored, ReadFile(file_));
    if (!stored) return std::optional<JobRecord>();
    auto record = ParseRecord(*stored);
    if (!record) return record.error().In("cannot use the state file " + file_);
    return std::optional(*std::move(record));
  }

  Status Save(const JobRecord& record) override {
    return ReplaceFile(file_, SerializeRecord(record));
  }
  Status Remove() override { return RemoveFile(file_); }

 private:
  const std::string path_;
  const std::string file_;
  const FileDescriptor lock_;
  const bool created_;
};

class MemoryState final : public StateStore {
 public:
  Result<std::optional<JobRecord>> Load() override { return record_; }
  Status Save(const JobRecord& record) override {
    record_ = record;
    return {};
  }
  Status Remove() override {
    record_.reset();
    return {};
  }

 private:
  std::optional<JobRecord> record_;
};

}  // namespace

Result<std::unique_ptr<StateStore>> OpenStateDirectory(const std::string& path) {
  const bool missing = access(path.c_str(), F_OK) != 0;
  TM_ASSIGN(FileDescriptor directory, LockStateDirectory(path));
  return std::make_unique<StateDirectory>(path, std::move(directory), missing);
}

std::unique_ptr<StateStore> MakeMemoryState() { return std::make_unique<MemoryState>(); }

}  // namespace tidemark
