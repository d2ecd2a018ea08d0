#include "sink/storage/archive.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "base/file.h"
#include "sink/storage/s3_client.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

class DirectoryArchive final : public Archive {
 public:
  explicit DirectoryArchive(const std::string& root)
      : root_((fs::path(root) / "").lexically_normal()) {}

  Result<Sizes> List(const std::string& after, const std::stop_token& stop) override {
    constexpr size_t kPageNames = 20'000;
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

}  // namespace

Result<std::unique_ptr<Archive>> OpenArchive(const Uri& uri) {
  if (!uri.scheme.ends_with("s3")) return std::make_unique<DirectoryArchive>(uri.path);
  TM_ASSIGN(S3Config config, S3Config::Read(uri));
  return std::make_unique<BucketArchive>(std::move(config));
}

}  // namespace tidemark
