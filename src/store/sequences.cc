#include "store/sequences.h"

#include "base/text.h"

namespace tidemark::store {
namespace {

std::string SequenceKey(uint32_t id) { return meta::Key(meta::kSequence, StoragePrefix(id)); }

}  // namespace

Result<int64_t> Sequences::Next(uint32_t id) {
  constexpr int64_t kNumbersPerWrite = 32;
  const std::lock_guard lock(mutex_);
  if (!counters_.contains(id)) {
    TM_ASSIGN(auto stored, engine_.ReadMeta(SequenceKey(id)));
    const int64_t saved = ParseNumber<int64_t>(stored[""]).value_or(0);
    counters_[id] = {saved, saved};
  }
  Counter& counter = counters_[id];
  if (counter.last == counter.saved) {
    // This write needs no sync: any commit that uses the number syncs the log, and this write with
    // it.
    TM_TRY(engine_.WriteMeta(SequenceKey(id), std::to_string(counter.saved + kNumbersPerWrite),
                             false));
    counter.saved += kNumbersPerWrite;
  }
  return ++counter.last;
}

void Sequences::Forget(uint32_t id, Batch& batch) {
  const std::lock_guard lock(mutex_);
  counters_.erase(id);
  batch.DeleteMeta(SequenceKey(id));
}

}  // namespace tidemark::store
