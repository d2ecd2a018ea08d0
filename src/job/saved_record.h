#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "job/state_store.h"

namespace tidemark {

// A job's record, in memory and in its store, for the feed and for those who control it. For any
// number of threads.
class SavedRecord {
 public:
  using Edit = std::function<Status(JobRecord& record)>;

  SavedRecord(StateStore& store, JobRecord record)
      : store_(store), record_(std::make_shared<const JobRecord>(std::move(record))) {}

  // Never waits for the disk.
  std::shared_ptr<const JobRecord> record() const;

  // The record changes only if the edit succeeds and is durable, since a retry starts from it.
  Status Update(const Edit& edit);
  // For what a full disk must not prevent, such as giving up a slot. Flush saves it later.
  void Force(const std::function<void(JobRecord& record)>& edit);
  Status Flush();
  bool is_dirty() const { return is_dirty_; }
  // Removes it from the store for good.
  Status Remove();

 private:
  void Publish(JobRecord record);

  StateStore& store_;
  std::mutex write_mutex_;
  std::atomic<bool> is_dirty_ = false;
  bool is_removed_ = false;
  mutable std::mutex mutex_;
  std::shared_ptr<const JobRecord> record_;
};

}  // namespace tidemark
