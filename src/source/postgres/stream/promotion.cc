#include "source/postgres/stream/promotion.h"

#include <fmt/format.h>

#include <string_view>
#include <utility>

#include "base/text.h"

namespace tidemark::pg {
namespace {

constexpr const char* kTimelineEntry = "0/timeline";

// Where the server's log forked from `timeline`. Nothing if `timeline` is not an ancestor of
// `current`.
Result<std::optional<Lsn>> FindFork(Connection& replication, uint32_t current, uint32_t timeline) {
  if (current < timeline) return std::optional<Lsn>();
  TM_ASSIGN(const Rows history, replication.Query(fmt::format("TIMELINE_HISTORY {}", current)));
  for (const std::string_view line : Split(history.View(0, 1), '\n')) {
    const auto fields = Split(line, '\t');
    if (fields.size() > 1 && ParseNumber<uint32_t>(fields[0]) == timeline) {
      return Lsn::Parse(fields[1]);
    }
  }
  return std::optional<Lsn>();
}

}  // namespace

Result<std::optional<std::string>> PromotionWatch::Start(Connection& replication) {
  TM_ASSIGN(const Rows server, replication.Query("IDENTIFY_SYSTEM"));
  const DeliveryBound& last = saved_;
  DeliveryBound next{server.Id(0, 1), Lsn::Parse(server.View(0, 2)).value_or(Lsn{})};
  std::optional<std::string> gap;
  if (last.timeline == next.timeline) {
    if (last.is_bounded) next.horizon = last.horizon;
  } else if (last.timeline != 0) {
    TM_ASSIGN(const auto fork, FindFork(replication, next.timeline, last.timeline));
    if (!fork || !last.is_bounded || last.horizon > *fork) {
      gap =
          "a standby has been promoted, and the feed may have delivered changes that it never had";
    }
    next.horizon = {};
  }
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
