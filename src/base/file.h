#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace tidemark {

class FileDescriptor {
 public:
  explicit FileDescriptor(int fd = -1) : fd_(fd) {}
  FileDescriptor(FileDescriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~FileDescriptor();

  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }

 private:
  int fd_;
};

// A file that appears whole and synced, or not at all. It has no name until Publish; where the
// file system cannot do that, it has a hidden one that starts with its owner's.
class StagedFile {
 public:
  static Result<StagedFile> Create(const std::string& directory, std::string_view owner);
  // Removes the hidden files that a killed `owner` left.
  static void RemoveLeftovers(const std::string& directory, std::string_view owner);

  StagedFile(StagedFile&& other) noexcept = default;
  ~StagedFile();

  Status Write(std::string_view data);
  // Starts what Publish waits for, so that several files can be on their way to the disk at once.
  void StartSync();
  // `path` is on the same file system, in a directory that exists. False if a file is there
  // already, which is kept as it is. The name is durable after SyncParent.
  Result<bool> Publish(const std::string& path);

 private:
  StagedFile(FileDescriptor file, std::string directory, std::string hidden_path);

  FileDescriptor file_;
  std::string directory_;
  std::string hidden_path_;  // Empty for a file with no name.
  uint64_t size_ = 0;
};

// Makes the names in the directory that holds `path` durable.
Status SyncParent(const std::string& path);
// `path` is for the error.
Status WriteAt(const FileDescriptor& file, std::string_view data, uint64_t offset,
               std::string_view path);
// Creates `path` and its missing parents, durably. `mode` is for `path` itself.
Status CreateDirectories(const std::string& path, unsigned mode = 0777);
// Creates `path` with mode 0700 if it is missing, and locks it until the descriptor is closed.
Result<FileDescriptor> LockStateDirectory(const std::string& path);
// Nothing if the file does not exist.
Result<std::optional<std::string>> ReadFile(const std::string& path);
// Atomic and durable. The file is readable by its owner alone.
Status ReplaceFile(const std::string& path, std::string_view contents);
// The same, for a file that is known to hold `old`. If only its first sector changes, which a disk
// writes whole or not at all, that is done in place, for a fifth of the work.
Status UpdateFile(const std::string& path, std::string_view old, std::string_view contents);
// Durable. A missing file is no error.
Status RemoveFile(const std::string& path);

}  // namespace tidemark
