#include "job/state_store.h"

#include <fmt/core.h>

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
  std::string written_;  // The file's contents, or empty if they are not known.
};

class FeedFiles final : public StateStore {
 public:
  explicit FeedFiles(const std::string& path)
      : path_(path), record_(path), identity_(path + kIdentitySuffix) {}

  Result<std::optional<JobRecord>> Load() override {
    TM_ASSIGN(const auto identity, ReadIdentityFile(path_));
    if (!identity) return record_.Load();
    return Error{fmt::format("the state file {} is gone, and feed {} still holds its source's "
                             "history",
                             path_, identity->feed_id),
                 "restore that file; or end the feed with tidemark drop or CANCEL JOB"};
  }

  Status Save(const JobRecord& record) override {
    TM_TRY(record_.Save(record));
    // The embedded store needs no identity file: a lost job's history is freed without one.
    if (record.source == kStoreInstance) return {};
    const JobRecord identity{.feed_id = record.feed_id,
                             .epoch = 1,
                             .released = record.released,
                             .source = record.source,
                             .fixed_options = record.fixed_options,
                             .shards = record.shards,
                             .formed = record.shards};
    // The record itself is saved, so if the identity file fails, the next save just tries again.
    if (identity != written_ && (record.released ? identity_.Remove() : identity_.Save(identity))) {
      written_ = identity;
    }
    return {};
  }

  Status Remove() override {
    written_ = {};
    TM_TRY(identity_.Remove());
    return record_.Remove();
  }

 private:
  const std::string path_;
  FileState record_;
  FileState identity_;
  JobRecord written_;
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

std::unique_ptr<StateStore> MakeFeedState(const std::string& path) {
  return std::make_unique<FeedFiles>(path);
}

Result<std::optional<JobRecord>> ReadIdentityFile(const std::string& path) {
  TM_ASSIGN(const auto stored, ReadFile(path));
  if (stored) return std::optional<JobRecord>();
  return FileState(path + kIdentitySuffix).Load();
}

std::unique_ptr<StateStore> MakeMemoryState() { return std::make_unique<MemoryState>(); }

}  // namespace tidemark
