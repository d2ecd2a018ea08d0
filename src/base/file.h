#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/error.h"

namespace tidemark {

// Owns a file descriptor, and closes it on destruction.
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

// Writes a new file that appears whole and synced, or not at all. The file has no name until
// Publish. On a file system that cannot do that, the file has a hidden name that starts with
// `owner`. Destroying an unpublished file removes it. For one thread at a time.
class StagedFile {
 public:
  static Result<StagedFile> Create(const std::string& directory, std::string_view owner);
  // Removes the hidden files that a killed `owner` left.
  static void RemoveLeftovers(const std::string& directory, std::string_view owner);

  StagedFile(StagedFile&& other) noexcept = default;
  ~StagedFile();

  Status Write(std::string_view data);
  // Starts writing the data to disk without waiting, so that several files can be on their way at
  // once. Publish waits for the writes.
  void StartSync();
  // Syncs the file and names it `path`, which must be in an existing directory of the same file
  // system. Returns false, and keeps the other file, if `path` exists already. The name is durable
  // after SyncParent.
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
// Writes all of `data` at `offset`. `path` only names the file in an error.
Status WriteAt(const FileDescriptor& file, std::string_view data, uint64_t offset,
               std::string_view path);
// Creates `path` and its missing parents, durably. `mode` is for `path` itself.
Status CreateDirectories(const std::string& path, unsigned mode = 0777);
// Creates `path` with mode 0700 if it is missing, and locks it until the descriptor is closed.
Result<FileDescriptor> LockStateDirectory(const std::string& path);
// Returns the whole file, or nothing if the file does not exist.
Result<std::optional<std::string>> ReadFile(const std::string& path);
// Replaces the file's contents atomically and durably. The file is readable by its owner alone.
Status ReplaceFile(const std::string& path, std::string_view contents);
// As ReplaceFile, for a file that is known to hold `old`. If only the first sector changes, the
// sector is overwritten in place, for a fifth of the work: a disk writes a sector whole or not at
// all.
Status UpdateFile(const std::string& path, std::string_view old, std::string_view contents);
// Removes the file durably. A missing file is no error.
Status RemoveFile(const std::string& path);

}  // namespace tidemark
