#include "feed/frontier.h"

#include <algorithm>

namespace tidemark {
namespace {

// Caps the time for rows after a checkpoint, since a checkpoint may last through an outage.
constexpr Duration kLongestRest = std::chrono::seconds(1);

}  // namespace

Frontier::Frontier(const FeedOptions& options, Checkpoint from, Source& source,
                   std::unique_ptr<Encoder> encoder, Sink& sink, SaveCheckpoint save)
    : options_(options),
      encoder_(std::move(encoder)),
      source_(source),
      sink_(sink),
      protocol_(CommitProtocol::For(sink, options)),
      save_(std::move(save)),
      spans_(source.Watched()),
      checkpoint_(std::move(from)),
      resolved_(options.is_sharded ? std::nullopt : options.resolved, checkpoint_.resolved) {
  spans_.Forward({source.Watched(), checkpoint_.frontier});
  for (const ResolvedSpan& ahead : checkpoint_.ahead) spans_.Forward(ahead);
  SetSinkLowerBound();
}

Status Frontier::Deliver(EncodedEvent event, Instant now, const std::stop_token& stop) {
  is_partial_ = event.progress.is_partial;
  newest_ = std::max(newest_, event.oldest.value_or(newest_));
  // The rows before a failure have no progress.
  if (event.oldest && (!event.failure || protocol_->takes_uncovered_rows())) {
    // A row before the start or at or below the frontier would break a promise that a resolved
    // message or a file's name has made.
    TM_CHECK(!checkpoint_.start.is_zero() && *event.oldest >= checkpoint_.start);
    TM_CHECK(*event.oldest > checkpoint_.frontier);
    TM_TRY(sink_.Emit(std::move(event.batch), stop));
  }
  if (event.failure) {
    TM_TRY(Close(false, stop));
    return *event.failure;
  }
  const Progress& progress = event.progress;
  if (checkpoint_.start.is_zero()) checkpoint_.start = progress.start;
  for (const ResolvedSpan& resolved : progress.resolved) spans_.Forward(resolved);
  ApplyChanges(progress.state, checkpoint_.source_state);
  if (progress.save_now) return Advance(false, stop);
  Schedule(progress, now);
  const bool is_scanning = spans_.Frontier().is_zero();
  const bool has_just_scanned = !is_scanning && checkpoint_.frontier.is_zero();
  if (has_just_scanned) rest_until_ = now;  // Readers wait for the first resolved timestamp.
  const bool is_commit_owed = std::exchange(expects_more_, progress.has_more) || has_just_scanned;
  const Timestamp covering = spans_.Frontier() >= newest_ ? spans_.Frontier() : Timestamp();
  const CommitProtocol::Demands demands =
      protocol_->AfterEvent({event, now, last_checkpoint_.value_or(now), is_scanning,
                             is_commit_owed, covering, has_just_scanned});
  flush_due_ = std::min(flush_due_, demands.flush_by);
  ScheduleBy(demands.checkpoint_by);
  no_checkpoint_before_ = demands.no_checkpoint_before;
  if (demands.wants_interim_commit && !no_checkpoint_before_ && now < due_)
    return CommitInterim(stop);
  return Tick(now, stop);
}

// Sources resolve about once an interval. A timer that fired between two such events would leave
// every resolved message stale, so checkpoints follow the events, and the timer is a fallback.
void Frontier::Schedule(const Progress& progress, Instant now) {
  if (progress.resolved.empty() && progress.state.empty()) return;
  const Instant allowed = last_checkpoint_ ? *last_checkpoint_ + options_.checkpoint_interval : now;
  const bool on_time =
      !progress.resolved.empty() && now >= allowed - options_.checkpoint_interval / 10;
  ScheduleBy(on_time ? allowed : std::max(allowed, now) + options_.checkpoint_interval);
}

void Frontier::ScheduleBy(Instant time) {
  due_ = std::min(due_, std::max(time, rest_until_.value_or(time)));
}

void Frontier::NoteReturn(Instant now) {
  if (!rest_until_) rest_until_ = now + std::min<Duration>(now - *last_checkpoint_, kLongestRest);
}

Status Frontier::Tick(Instant now, const std::stop_token& stop) {
  if (now < due()) return {};
  if (now < due_) {
    flush_due_ = Instant::max();
    return sink_.Flush(stop);
  }
  last_checkpoint_ = now;
  rest_until_.reset();
  return Advance(false, stop);
}

bool Frontier::is_settled() const {
  const Timestamp frontier = spans_.Frontier();
  return !is_partial_ && !frontier.is_zero() && frontier >= newest_ && spans_.Ahead().empty();
}

Status Frontier::Close(bool is_final, const std::stop_token& stop) {
  // Do not flush a scan that cannot resume: the rows that it has not yet shown are better unseen.
  if (no_checkpoint_before_ || (options_.discards_broken_scan && spans_.Frontier().is_zero()))
    return {};
  is_final &= !checkpoint_.start.is_zero();
  const SourceState at_rest =
      is_partial_ || checkpoint_.start.is_zero() ? SourceState() : source_.StateAtRest();
  ApplyChanges(at_rest, checkpoint_.source_state);
  if (is_final || !at_rest.empty() || due_ != Instant::max()) TM_TRY(Advance(is_final, stop));
  return sink_.Flush(stop);
}

// The only place where progress moves: flush the sink, save the checkpoint, send the resolved
// message, release the source. A crash between any two steps loses nothing. A sink that keeps
// checkpoints takes its resolved message and commits just before the save, all in one transaction.
Status Frontier::Advance(bool is_final, const std::stop_token& stop) {
  const auto send_resolved = [&]() -> Result<Timestamp> {
    if (resolved_.IsDue(checkpoint_.frontier, is_final)) {
      TM_TRY(resolved_.Send(checkpoint_.frontier, *encoder_, sink_, stop));
    }
    return resolved_.last();
  };
  TM_TRY(sink_.Flush(stop));
  checkpoint_.frontier = spans_.Frontier();
  checkpoint_.ahead = spans_.Ahead();
  TM_TRY(protocol_->BeforeSave(checkpoint_, send_resolved, stop));
  TM_TRY(save_(checkpoint_));
  due_ = flush_due_ = Instant::max();
  no_checkpoint_before_.reset();
  SetSinkLowerBound();
  TM_TRY(protocol_->AfterSave(send_resolved, stop));
  source_.Release(checkpoint_);
  return {};
}

Status Frontier::CommitInterim(const std::stop_token& stop) {
  TM_TRY(sink_.Flush(stop));
  Checkpoint interim = checkpoint_;
  interim.frontier = spans_.Frontier();
  interim.ahead = spans_.Ahead();
  return protocol_->CommitInterim(std::move(interim), stop);
}

void Frontier::SetSinkLowerBound() {
  sink_.SetLowerBound(checkpoint_.frontier.is_zero() ? checkpoint_.start
                                                     : checkpoint_.frontier.Next());
}

}  // namespace tidemark
