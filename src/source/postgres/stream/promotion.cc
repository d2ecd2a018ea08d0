#include "source/postgres/stream/promotion.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace tidemark::pg {
namespace {

constexpr const char* kTimelineEntry = "0/timeline";

}  // namespace

std::optional<std::string> PromotionWatch::Start(const Timeline& server, const Standbys& standbys,
                                                 Lsn logged) {
  const DeliveryBound& last = saved_;
  DeliveryBound next{server.id, std::max(standbys.flushed, logged), standbys.hold_stream_back};
  std::optional<std::string> gap;
  if (last.timeline == next.timeline) {
    if (last.is_bounded) next.horizon = last.horizon;
  } else if (last.timeline != 0) {
    const auto fork = server.forks.find(last.timeline);
    if (fork == server.forks.end() || !last.is_bounded || last.horizon > fork->second) {
      gap =
          "a standby has been promoted, and the feed may have delivered changes that it never had";
    }
    next.horizon = {};
  }
  if (next.is_bounded) next.horizon = std::max(next.horizon, logged);
  const std::lock_guard lock(mutex_);
  bound_ = next;
  is_changed_ = true;
  return gap;
}

void PromotionWatch::Note(const Standbys& standbys) {
  const std::lock_guard lock(mutex_);
  if (bound_.timeline == 0 || bound_.is_bounded == standbys.hold_stream_back) return;
  bound_.is_bounded = standbys.hold_stream_back;
  if (bound_.is_bounded && has_streamed_) bound_.horizon = standbys.flushed;
  is_changed_ = true;
}

bool PromotionWatch::PutChanges(SourceState& state) {
  const std::lock_guard lock(mutex_);
  if (!std::exchange(is_changed_, false)) return false;
  Put(bound_, state);
  has_streamed_ = true;
  return true;
}

SourceState PromotionWatch::StateAtRest() const {
  const std::lock_guard lock(mutex_);
  SourceState state;
  if (has_streamed_ && !bound_.is_bounded) Put({bound_.timeline, bound_.horizon, true}, state);
  return state;
}

void PromotionWatch::Put(const DeliveryBound& bound, SourceState& state) {
  state[kTimelineEntry] =
      fmt::format("{} {} {:d}", bound.timeline, bound.horizon.ToString(), bound.is_bounded);
}

PromotionWatch::DeliveryBound PromotionWatch::Get(const SourceState& state) {
  const auto entry = state.find(kTimelineEntry);
  if (entry == state.end()) return {};
  const auto parts = Split(entry->second, ' ');
  if (parts.size() != 3) return {};
  return {ParseNumber<uint32_t>(parts[0]).value_or(0), Lsn::Parse(parts[1]).value_or(Lsn{}),
          parts[2] == "1"};
}

}  // namespace tidemark::pg
