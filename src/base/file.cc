#include "base/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "base/text.h"

namespace tidemark {
namespace {

namespace fs = std::filesystem;

// The error for the system call that has just failed.
Error Cannot(std::string_view verb, std::string_view path) {
  const int cause = errno;
  return SystemError(fmt::format("cannot {} {}", verb, path), cause);
}

}  // namespace

Status SyncParent(const std::string& path) {
  const std::string parent = fs::path(path).parent_path();
  const FileDescriptor directory(
      open(parent.empty() ? "." : parent.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (!directory.is_open() || fsync(directory.get()) != 0) return Cannot("sync", parent);
  return {};
}

FileDescriptor::~FileDescriptor() {
  if (is_open()) close(fd_);
}

StagedFile::StagedFile(FileDescriptor file, std::string directory, std::string hidden_path)
    : file_(std::move(file)),
      directory_(std::move(directory)),
      hidden_path_(std::move(hidden_path)) {}

StagedFile::~StagedFile() {
  if (file_.is_open() && !hidden_path_.empty()) unlink(hidden_path_.c_str());
}

Result<StagedFile> StagedFile::Create(const std::string& directory, std::string_view owner) {
  std::string hidden_path;
  // Btrfs syncs nothing of a file that has no name.
  struct statfs system{};
  const bool needs_name =
      statfs(directory.c_str(), &system) == 0 && system.f_type == BTRFS_SUPER_MAGIC;
  int fd = needs_name ? -1 : open(directory.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
  if (needs_name || (fd < 0 && errno == EOPNOTSUPP)) {
    hidden_path = fmt::format("{}/.{}-{}.tmp", directory, owner, RandomHex(16));
    fd = open(hidden_path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (fd < 0) return Cannot("create a file in", directory);
  return StagedFile(FileDescriptor(fd), directory, std::move(hidden_path));
}

void StagedFile::RemoveLeftovers(const std::string& directory, std::string_view owner) {
  const std::string prefix = fmt::format(".{}-", owner);
  std::error_code ignored;
  for (fs::directory_iterator entry(directory, ignored), end; entry != end;
       entry.increment(ignored)) {
    if (entry->path().filename().native().starts_with(prefix)) unlink(entry->path().c_str());
  }
}

Status StagedFile::Write(std::string_view data) {
  return WriteAt(file_, data, std::exchange(size_, size_ + data.size()), directory_);
}

void StagedFile::StartSync() { sync_file_range(file_.get(), 0, 0, SYNC_FILE_RANGE_WRITE); }

Result<bool> StagedFile::Publish(const std::string& path) {
  if (fsync(file_.get()) != 0) return Cannot("sync", path);
  bool is_new = false;
  if (hidden_path_.empty()) {
    const std::string self = fmt::format("/proc/self/fd/{}", file_.get());
    is_new = linkat(AT_FDCWD, self.c_str(), AT_FDCWD, path.c_str(), AT_SYMLINK_FOLLOW) == 0;
    if (!is_new && errno != EEXIST) return Cannot("create", path);
  } else if (link(hidden_path_.c_str(), path.c_str()) == 0) {
    is_new = true;
    unlink(hidden_path_.c_str());
  } else {  // The name is taken, or the file system has no links.
    is_new = access(path.c_str(), F_OK) != 0;
    if (is_new && rename(hidden_path_.c_str(), path.c_str()) != 0) return Cannot("create", path);
  }
  return is_new;
}

Status WriteAt(const FileDescriptor& file, std::string_view data, uint64_t offset,
               std::string_view path) {
  for (size_t done = 0; done < data.size();) {
    const ssize_t written = pwrite(file.get(), data.data() + done, data.size() - done,
                                   static_cast<off_t>(offset + done));
    if (written < 0 && errno != EINTR) return Cannot("write to", path);
    if (written > 0) done += written;
  }
  return {};
}

Status CreateDirectories(const std::string& path, unsigned mode) {
  std::error_code ignored;
  if (path.empty() || fs::is_directory(path, ignored)) return {};
  const fs::path directory = path;
  if (!directory.has_filename()) return CreateDirectories(directory.parent_path(), mode);
  TM_TRY(CreateDirectories(directory.parent_path()));
  if (mkdir(path.c_str(), mode) != 0 && (errno != EEXIST || !fs::is_directory(path, ignored))) {
    return Cannot("create the directory", path);
  }
  return SyncParent(path);
}

Result<FileDescriptor> LockStateDirectory(const std::string& path) {
  TM_TRY(CreateDirectories(path, 0700));
  FileDescriptor directory(open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  if (directory.is_open() && flock(directory.get(), LOCK_EX | LOCK_NB) == 0) return directory;
  const int cause = errno;
  if (cause != EWOULDBLOCK) return SystemError("cannot open the state directory " + path, cause);
  return Error{"another process is using the state directory " + path,
               "stop it first, or give this one its own --state"};
}

Result<std::optional<std::string>> ReadFile(const std::string& path) {
  const FileDescriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file.is_open()) {
    if (errno == ENOENT) return std::optional<std::string>();
    return Cannot("open", path);
  }
  std::string contents;
  std::array<char, 16384> chunk{};
  while (true) {
    const ssize_t count = read(file.get(), chunk.data(), chunk.size());
    if (count == 0) return std::optional(std::move(contents));
    if (count < 0 && errno != EINTR) return Cannot("read", path);
    if (count > 0) contents.append(chunk.data(), count);
  }
}

Status ReplaceFile(const std::string& path, std::string_view contents) {
  const std::string next = path + ".next";
  const FileDescriptor file(open(next.c_str(), O_CREAT | O_TRUNC | O_WRONLY | O_CLOEXEC, 0600));
  if (!file.is_open()) return Cannot("create", next);
  TM_TRY(WriteAt(file, contents, 0, next));
  if (fsync(file.get()) != 0) return Cannot("sync", next);
  if (rename(next.c_str(), path.c_str()) != 0) return Cannot("replace", path);
  return SyncParent(path);
}

Status UpdateFile(const std::string& path, std::string_view old, std::string_view contents) {
  const std::string_view head = contents.substr(0, 512);
  if (old.size() == contents.size() && old.ends_with(contents.substr(head.size()))) {
    if (const FileDescriptor file(open(path.c_str(), O_WRONLY | O_CLOEXEC)); file.is_open()) {
      TM_TRY(WriteAt(file, head, 0, path));
      return fdatasync(file.get()) == 0 ? Status() : Cannot("sync", path);
    }
  }
  return ReplaceFile(path, contents);
}

Status RemoveFile(const std::string& path) {
  unlink((path + ".next").c_str());
  if (unlink(path.c_str()) != 0 && errno != ENOENT) return Cannot("remove", path);
  return SyncParent(path);
}

}  // namespace tidemark
