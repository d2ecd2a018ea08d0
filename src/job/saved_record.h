#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>

#include "job/state_store.h"

namespace tidemark {

// Keeps a job's record in memory and in its store, for the feed and for those who control it. For
// any number of threads. The store must outlive this object.
class SavedRecord {
 public:
  using Edit = std::function<Status(JobRecord& record)>;

  SavedRecord(StateStore& store, JobRecord record)
      : store_(store), record_(std::make_shared<const JobRecord>(std::move(record))) {}

  // Never waits for the disk.
  std::shared_ptr<const JobRecord> record() const;

  // Edits and saves the record. The copy in memory changes only if both steps succeed, since a
  // retry starts from that copy.
  Status Update(const Edit& edit);
  // Edits the record even if the save fails; Flush then saves it later. For changes that a full
  // disk must not prevent, such as giving up a hold.
  void Force(const std::function<void(JobRecord& record)>& edit);
  Status Flush();
  bool is_dirty() const { return is_dirty_; }
  // Removes the record from the store. Later edits change only the copy in memory.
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
