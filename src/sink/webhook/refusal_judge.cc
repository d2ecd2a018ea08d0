#include "sink/webhook/refusal_judge.h"

#include <utility>

namespace tidemark::webhook {

bool RefusalJudge::Judge(size_t lane, Instant refused_since, Instant now) {
  if (now - refused_since < kTimeout) return false;
  if (suspects_[lane]) {
    suspects_.erase(lane);
    return true;
  }
  wants_probe_ = true;
  refused_since_ = refused_since;
  return false;
}

void RefusalJudge::NoteDelivery(size_t lane, const Item& last, Instant now) {
  suspects_.erase(lane);
  NoteTaken();
  if (last.topic == nullptr) return;
  // A notice or a CSV record has no key, so a repeat of it would not be harmless.
  const bool can_repeat = !last.key.empty() && last.value.size() <= kMiB;
  value_ = can_repeat ? last.value : "";
  topic_ = can_repeat ? last.topic : nullptr;
  delivered_ = now;
}

// An empty batch shows only that the receiver is up. So the probe repeats the last delivered row,
// if the receiver has taken no row since the refusals began, or has refused an earlier probe.
std::optional<Item> RefusalJudge::TakeProbe() {
  if (!std::exchange(wants_probe_, false)) return std::nullopt;
  if (topic_ != nullptr && (delivered_ < refused_since_ || has_refused_probe_)) {
    return Item{.value = value_, .topic = topic_};
  }
  return Item{.value = is_csv_ ? "" : R"({"payload":[],"length":0})"};
}

void RefusalJudge::NoteProbe(bool is_taken) {
  has_refused_probe_ |= !is_taken;
  if (is_taken) NoteTaken();
}

void RefusalJudge::NoteTaken() {
  wants_probe_ = false;
  for (auto& [lane, has_witness] : suspects_) has_witness = true;
}

}  // namespace tidemark::webhook
