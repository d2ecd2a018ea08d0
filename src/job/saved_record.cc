#include "job/saved_record.h"

#include "base/log.h"

namespace tidemark {

std::shared_ptr<const JobRecord> SavedRecord::record() const {
  const std::lock_guard lock(mutex_);
  return record_;
}

Status SavedRecord::Update(const Edit& edit) {
  const std::lock_guard lock(write_mutex_);
  JobRecord next = *record();
  TM_TRY(edit(next));
  if (!is_removed_) TM_TRY(store_.Save(next));
  is_dirty_ = false;
  Publish(std::move(next));
  return {};
}

void SavedRecord::Force(const std::function<void(JobRecord& record)>& edit) {
  const std::lock_guard lock(write_mutex_);
  JobRecord next = *record();
  edit(next);
  const Status saved = is_removed_ || !next.is_saved() ? Status() : store_.Save(next);
  is_dirty_ = !saved;
  if (!saved) LogWarning(saved.error().In("the job's new state is not yet saved"));
  Publish(std::move(next));
}

Status SavedRecord::Flush() {
  if (!is_dirty_) return {};  // Checked before the lock, so as not to wait for the feed's saves.
  const std::lock_guard lock(write_mutex_);
  if (is_dirty_) TM_TRY(store_.Save(*record()));
  is_dirty_ = false;
  return {};
}

Status SavedRecord::Remove() {
  const std::lock_guard lock(write_mutex_);
  TM_TRY(store_.Remove());
  is_removed_ = true;
  is_dirty_ = false;
  return {};
}

void SavedRecord::Publish(JobRecord record) {
  auto next = std::make_shared<const JobRecord>(std::move(record));
  const std::lock_guard lock(mutex_);
  record_.swap(next);
}

}  // namespace tidemark
