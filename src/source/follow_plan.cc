#include "source/follow_plan.h"

#include <algorithm>
#include <utility>

namespace tidemark {
namespace {

// Longer than the usual heartbeat interval, so that the checks which follow heartbeats are enough.
constexpr Duration kCheckInterval = std::chrono::milliseconds(1500);
constexpr Duration kRetryInterval = std::chrono::milliseconds(200);
// The pause before publishing is tried again, if no scan waits for it. Each try may wait for a
// lock.
constexpr Duration kRepublishInterval = std::chrono::seconds(30);

}  // namespace

FollowPlan::Action FollowPlan::Next(const Facts& facts) {
  const Action action = Choose(facts);
  last_ = action.step;
  return action;
}

FollowPlan::Action FollowPlan::Choose(const Facts& facts) {
  switch (last_) {
    case Step::kReadStream:
      return BeginRound(facts);
    case Step::kCheckCatalog:
      return AfterCheck(facts);
    case Step::kReadToMarker:
      is_published_ = false;
      return {Step::kPublish};
    case Step::kPublish:
      return AfterPublish(facts);
    case Step::kOpenSnapshot:
      return has_snapshot_ ? Action{Step::kReadToSnapshot} : EndRound(facts);
    case Step::kReadToSnapshot:
      scanned_at_ = facts.clock.Next();  // The clock leaves this tick free.
      return {Step::kScan, scanned_at_};
    case Step::kScan:
      return EndRound(facts);
    case Step::kResolve:
      break;
  }
  return Read(facts);
}

FollowPlan::Action FollowPlan::BeginRound(const Facts& facts) {
  is_settled_ = false;
  has_moved_ = facts.has_pending_changes;
  return {has_moved_ ? Step::kReadToMarker : Step::kCheckCatalog};
}

FollowPlan::Action FollowPlan::AfterCheck(const Facts& facts) {
  if (facts.has_pending_changes) return BeginRound(facts);
  is_settled_ = !facts.owes_scan;
  const bool publishes = !is_settled_ || (!is_published_ && facts.now >= publish_due_);
  return publishes ? Action{Step::kPublish} : EndRound(facts);
}

FollowPlan::Action FollowPlan::AfterPublish(const Facts& facts) {
  if (is_settled_) return EndRound(facts);
  // A partition's drop must precede the rows of a partition that has taken its name or its keys.
  if (facts.has_gone_leaf) return BeginRound(facts);
  return facts.can_scan ? Action{Step::kOpenSnapshot} : EndRound(facts);
}

FollowPlan::Action FollowPlan::EndRound(const Facts& facts) {
  if (has_moved_) return BeginRound(facts);
  if (!std::exchange(is_resolve_due_, false)) return Read(facts);
  resolve_by_ = facts.now + resolve_interval_max_;
  if (!is_settled_ || !is_past_start_) return Read(facts);
  return {Step::kResolve, std::max(facts.clock, scanned_at_)};
}

FollowPlan::Action FollowPlan::Read(const Facts& facts) {
  // If publishing has waited for a lock, rest longer, so that the stream gets most of the time.
  const Duration rest = is_settled_
                            ? facts.catalog_rest
                            : std::max({facts.catalog_rest, 2 * publish_wait_, kRetryInterval});
  rested_ = facts.now + rest;
  next_check_ = std::max(rested_, facts.now + kCheckInterval);
  return {Step::kReadStream};
}

void FollowPlan::NotePublished() {
  is_published_ = true;
  publish_wait_ = {};
}

void FollowPlan::NotePublishFailed(Instant now, Duration waited) {
  publish_due_ = now + kRepublishInterval;
  publish_wait_ = waited;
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
