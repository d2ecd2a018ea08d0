#include "source/follow_plan.h"

#include <algorithm>
#include <utility>

namespace tidemark {
namespace {

// Longer than the usual heartbeat interval, so that the checks which follow heartbeats are enough.
constexpr Duration kCheckInterval = std::chrono::milliseconds(1500);
// The least time between two checks while a table is held back.
constexpr Duration kRetryInterval = std::chrono::milliseconds(50);

}  // namespace

FollowPlan::Action FollowPlan::Next(const Facts& facts) {
  const Action action = Choose(facts);
  last_ = action.step;
  return action;
}

FollowPlan::Action FollowPlan::Choose(const Facts& facts) {
  switch (last_) {
    case Step::kReadStream:
    case Step::kReadToMarker:
      return BeginRound(facts);
    case Step::kCheckCatalog:
      return facts.has_pending_changes ? BeginRound(facts) : Action{Step::kStartScans};
    case Step::kStartScans:
      return EndRound(facts);
    case Step::kResolve:
      break;
  }
  return Read(facts);
}

FollowPlan::Action FollowPlan::BeginRound(const Facts& facts) {
  is_settled_ = false;
  return {facts.has_pending_changes ? Step::kReadToMarker : Step::kCheckCatalog};
}

FollowPlan::Action FollowPlan::EndRound(const Facts& facts) {
  is_settled_ = !facts.is_held_back;
  if (!std::exchange(is_resolve_due_, false)) return Read(facts);
  resolve_by_ = facts.now + resolve_interval_max_;
  // A scan's rows have the free tick after the clock, so only a later transaction covers them.
  if (!is_settled_ || !is_past_start_ || facts.clock < facts.scanned_at) return Read(facts);
  return {Step::kResolve, facts.clock};
}

FollowPlan::Action FollowPlan::Read(const Facts& facts) {
  rested_ =
      facts.now + (is_settled_ ? facts.catalog_rest : std::max(facts.catalog_rest, kRetryInterval));
  next_check_ = std::max(rested_, facts.now + kCheckInterval);
  return {Step::kReadStream};
}

bool FollowPlan::NoteCommit(const Commit& commit) {
  // Commits from just before the feed's start may still arrive, until the stream shows one of this
  // attempt's heartbeats or a commit that is later than the start.
  is_past_start_ |= commit.is_own_heartbeat || commit.clock.wall_nanos > start_.wall_nanos;
  // Behind a backlog no fresh heartbeat arrives, so elapsed time also makes a resolve due.
  is_resolve_due_ |= commit.is_latest_heartbeat || commit.now >= resolve_by_;
  return commit.now < read_deadline();
}

}  // namespace tidemark
