#include "sink/storage/archive.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/file.h"
#include "sink/storage/s3_client.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

constexpr size_t kPageNames = 20'000;

class DirectoryArchive final : public Archive {
 public:
  explicit DirectoryArchive(const std::string& root)
      : root_((fs::path(root) / "").lexically_normal()) {}

  Result<Sizes> List(const std::string& after, const std::stop_token& stop) override {
    Sizes sizes;
    std::error_code problem;
    for (fs::recursive_directory_iterator entry(root_, problem), end; entry != end;
         entry.increment(problem)) {
      if (stop.stop_requested()) return Stopped();
      std::string name = entry->path().native().substr(root_.size());
      if (std::error_code ignored; entry->is_directory(ignored)) {
        if (name + "/" < after && !after.starts_with(name + "/")) entry.disable_recursion_pending();
      } else if (name > after && !entry->path().filename().native().starts_with('.')) {
        sizes.emplace(std::move(name), 0);
        if (sizes.size() > kPageNames) sizes.erase(std::prev(sizes.end()));
      }
    }
    for (auto file = sizes.begin(); file != sizes.end() && !problem; ++file) {
      file->second = fs::file_size(root_ + file->first, problem);
    }
    if (!problem) return sizes;
    Error error = SystemError("cannot list " + root_, problem.value());
    if (problem.value() == ENOENT)
      error.remedy = "for a server's nodelocal:// sink, give --files-dir";
    return error;
  }

  Result<std::string> Read(const std::string& name, uint64_t offset, size_t size,
                           const std::stop_token& /*stop*/) override {
    const std::string path = root_ + name;
    std::string bytes(size, '\0');
    const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
    const ssize_t got =
        file.is_open() ? pread(file.get(), bytes.data(), size, static_cast<off_t>(offset)) : -1;
    if (got < 0) {
      const int cause = errno;
      return SystemError("cannot read " + path, cause);
    }
    bytes.resize(got);
    return bytes;
  }

 private:
  const std::string root_;  // With a slash at its end.
};

class BucketArchive final : public Archive {
 public:
  explicit BucketArchive(S3Config config) : client_(std::move(config)) {}

  Result<Sizes> List(const std::string& after, const std::stop_token& stop) override {
    return client_.List(after, stop);
  }

  Result<std::string> Read(const std::string& name, uint64_t offset, size_t size,
                           const std::stop_token& stop) override {
    return client_.Get(name, offset, size, stop);
  }

 private:
  S3Client client_;
};

// Shows the files in the tables' directories as if they were all in the root.
class MergedArchive final : public Archive {
 public:
  explicit MergedArchive(std::unique_ptr<Archive> archive) : archive_(std::move(archive)) {}

  Result<Sizes> List(const std::string& after, const std::stop_token& stop) override {
    Sizes sizes;
    paths_.clear();
    for (std::string last;;) {
      TM_ASSIGN(const Sizes page, archive_->List(last, stop));
      if (page.empty()) return sizes;
      last = page.rbegin()->first;
      for (const auto& [path, size] : page) {
        const std::string name = path.substr(path.rfind('/') + 1);
        if (name <= after) continue;
        sizes[name] = size;
        paths_[name] = path;
        if (sizes.size() <= kPageNames) continue;
        sizes.erase(std::prev(sizes.end()));
        paths_.erase(std::prev(paths_.end()));
      }
    }
  }

  Result<std::string> Read(const std::string& name, uint64_t offset, size_t size,
                           const std::stop_token& stop) override {
    return archive_->Read(paths_.at(name), offset, size, stop);
  }

 private:
  const std::unique_ptr<Archive> archive_;
  std::map<std::string, std::string> paths_;  // For the names of the last listing.
};

Result<std::unique_ptr<Archive>> OpenWhole(const Uri& uri) {
  if (!NamesBucket(uri)) return std::make_unique<DirectoryArchive>(uri.path);
  TM_ASSIGN(S3Config config, S3Config::Read(uri));
  return std::make_unique<BucketArchive>(std::move(config));
}

}  // namespace

Result<std::unique_ptr<Archive>> OpenArchive(const Uri& uri) {
  TM_ASSIGN(auto archive, OpenWhole(uri));
  if (uri.Find("partition_format") != "table") return archive;
  return std::make_unique<MergedArchive>(std::move(archive));
}

}  // namespace tidemark
