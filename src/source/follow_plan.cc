#include "source/follow_plan.h"

namespace tidemark {

FollowPlan::Action FollowPlan::Next(const Facts& facts) {
  const Action action = Choose(facts);
  last_ = action.step;
  return action;
}

FollowPlan::Action FollowPlan::Choose(const Facts& facts) {
  if (facts.has_pending_changes) {
    resolved_ = {};
    return {Step::kReadToMarker};
  }
  if (last_ == Step::kCheckCatalog) return {Step::kStartScans};
  if (last_ == Step::kStartScans) return EndRound(facts);
  return {facts.has_look ? Step::kCheckCatalog : Step::kReadToLook};
}

FollowPlan::Action FollowPlan::EndRound(const Facts& facts) {
  // Commits from just before the feed's start may still arrive, until the log shows a heartbeat or
  // a commit that is later than the start.
  const bool is_past_start = facts.has_heartbeat || facts.clock.wall_nanos > start_.wall_nanos;
  // A scan's rows have the free tick after the clock, so only a later transaction covers them.
  if (facts.is_held_back || !is_past_start || facts.clock < facts.scanned_at) {
    resolved_ = {};
    return {Step::kReadToLook};
  }
  // Behind a dense backlog, the clock moves more slowly than time does.
  const bool is_due =
      Duration(facts.clock.wall_nanos - resolved_.wall_nanos) >= resolve_interval_min_ ||
      facts.now - resolved_at_ >= resolve_interval_min_;
  if (!is_due || facts.clock == resolved_) return {Step::kReadToLook};
  resolved_ = facts.clock;
  resolved_at_ = facts.now;
  return {Step::kResolve, facts.clock};
}

}  // namespace tidemark
