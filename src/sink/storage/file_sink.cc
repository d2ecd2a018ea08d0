#include "sink/storage/storage_sinks.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <map>

#include "base/checksum.h"
#include "base/file.h"
#include "sink/storage/storage_sink.h"

namespace tidemark {
namespace {

// Maps each directory that has new names which are not yet durable to the path of one such file.
using Unsynced = std::map<std::string, std::string>;

class FileDraft final : public Draft {
 public:
  FileDraft(StagedFile file, const std::string& root, Unsynced& unsynced)
      : file_(std::move(file)), root_(root), unsynced_(unsynced) {}

  Result<bool> Write(std::string_view data) override {
    TM_TRY(file_.Write(data));
    // The disk works while the file is still being written, so that its sync has little to wait
    // for.
    unstarted_bytes_ += data.size();
    if (unstarted_bytes_ >= 2 * kMiB) Finish();
    return true;
  }

  void Finish() override {
    file_.StartSync();
    unstarted_bytes_ = 0;
  }

  Result<bool> Publish(const std::string& name, const std::stop_token& /*stop*/) override {
    const std::filesystem::path path = root_ + "/" + name;
    const std::string directory = path.parent_path();
    if (!unsynced_.contains(directory)) TM_TRY(CreateDirectories(directory));
    unsynced_.try_emplace(directory, path);
    return file_.Publish(path);
  }

 private:
  StagedFile file_;
  const std::string& root_;
  Unsynced& unsynced_;
  size_t unstarted_bytes_ = 0;
};

class Directory final : public Volume {
 public:
  Directory(std::string root, bool is_shared) : root_(std::move(root)), is_shared_(is_shared) {}

  std::string Name() const override { return "file://" + root_; }

  std::string UniqueName() const override {
    std::array<char, 256> host{};
    if (!is_shared_) gethostname(host.data(), host.size() - 1);
    std::error_code ignored;
    return host.data() + (":" + std::filesystem::weakly_canonical(root_, ignored).native());
  }

  // A feed's shards share a lock on one byte of the directory, which the feed's id chooses. A lock
  // on any other byte belongs to another feed.
  Status Lock(const std::string& feed_id) override {
    lock_ = FileDescriptor(open(root_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    const off_t own = off_t{Crc32(FeedOf(feed_id))} + 1;
    struct flock range{.l_type = F_RDLCK, .l_start = own, .l_len = 1};
    if (fcntl(lock_.get(), F_OFD_SETLK, &range) != 0) return {};  // This file system has no locks.
    for (const auto& [start, length] : {std::pair<off_t, off_t>(0, own), {own + 1, 0}}) {
      range = {.l_type = F_WRLCK, .l_start = start, .l_len = length};
      if (fcntl(lock_.get(), F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK) continue;
      return Error{"another running feed writes to the same directory, " + root_,
                   "give this one a directory of its own"};
    }
    return {};
  }

  Status Start(const std::string& feed_id, const std::stop_token& /*stop*/) override {
    owner_ = "tidemark-" + feed_id;
    TM_TRY(CreateDirectories(root_));
    StagedFile::RemoveLeftovers(root_, owner_);
    TM_TRY(NewDraft());
    return {};
  }

  Result<std::unique_ptr<Draft>> NewDraft() override {
    TM_ASSIGN(StagedFile file, StagedFile::Create(root_, owner_));
    return std::make_unique<FileDraft>(std::move(file), root_, unsynced_);
  }

  size_t files_at_once() const override { return 64; }

  Status Sync() override {
    for (const auto& [directory, path] : unsynced_) TM_TRY(SyncParent(path));
    unsynced_.clear();
    return {};
  }

 private:
  const std::string root_;
  const bool is_shared_;
  FileDescriptor lock_;
  std::string owner_;
  Unsynced unsynced_;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenFileSink(const Uri& uri, const SinkContext& context,
                                           const std::stop_token& /*stop*/) {
  TM_TRY(CheckStorageParameters(uri, {"shared"}));
  // A feed in a cluster needs `shared`.
  TM_ASSIGN(const bool is_shared, uri.Flag("shared", false));
  const bool local = uri.scheme.ends_with("nodelocal")
                         ? uri.authority == "1" || uri.authority == "self"
                         : uri.authority.empty() || uri.authority == "localhost";
  if (!local || uri.path.empty()) {
    return Error{"a file sink needs an absolute path on this machine",
                 "write file:///var/lib/feed, with three slashes, or nodelocal://1/var/lib/feed"};
  }
  const auto root = (std::filesystem::path(uri.path) / "").lexically_normal().parent_path();
  return MakeStorageSink(uri, context, std::make_unique<Directory>(root, is_shared));
}

}  // namespace tidemark
