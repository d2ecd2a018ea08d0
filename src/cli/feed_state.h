#pragma once

#include <unistd.h>

#include <memory>
#include <string>

#include "base/file.h"
#include "job/state_store.h"

namespace tidemark::cli {

// The state directory of one `tidemark run`, locked against other processes while this object
// lives. If Open created the directory and it is still empty, the destructor removes it.
class FeedState {
 public:
  static Result<std::unique_ptr<FeedState>> Open(const std::string& path) {
    const bool is_new = access(path.c_str(), F_OK) != 0;
    TM_ASSIGN(FileDescriptor lock, LockStateDirectory(path));
    return std::unique_ptr<FeedState>(new FeedState(path, std::move(lock), is_new));
  }
  ~FeedState() {
    if (is_new_) rmdir(path_.c_str());
  }

  StateStore& store() { return *store_; }
  std::string record_path() const { return path_ + "/feed"; }

 private:
  FeedState(std::string path, FileDescriptor lock, bool is_new)
      : path_(std::move(path)), lock_(std::move(lock)), is_new_(is_new) {}

  const std::string path_;
  const FileDescriptor lock_;
  const bool is_new_;
  const std::unique_ptr<StateStore> store_ = MakeFeedState(record_path());
};

}  // namespace tidemark::cli
