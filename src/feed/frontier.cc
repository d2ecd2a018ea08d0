#include "feed/frontier.h"

#include <algorithm>

namespace tidemark {
namespace {

constexpr Duration kFlushInterval = std::chrono::milliseconds(100);
constexpr Duration kLongestRest = std::chrono::seconds(1);  // A checkpoint may span an outage.

}  // namespace

Frontier::Frontier(const Options& options, Checkpoint from, Source& source,
                   std::unique_ptr<Encoder> encoder, Sink& sink, SaveCheckpoint save)
    : interval_(options.checkpoint_interval),
      commit_interval_(options.commit_interval),
      resolved_interval_(options.is_sharded ? std::nullopt : options.resolved),
      is_scan_alone_(options.initial_scan == InitialScan::kOnly && !options.is_transactional()),
      reads_one_snapshot_(options.reads_one_snapshot() && options.sink == SinkClass::kStorage),
      commits_at_flush_(options.commits_at_flush()),
      encoder_(std::move(encoder)),
      source_(source),
      sink_(sink),
      save_(std::move(save)),
      spans_(source.Watched()),
      checkpoint_(std::move(from)),
      last_resolved_(checkpoint_.resolved) {
  spans_.Forward({source.Watched(), checkpoint_.frontier});
  for (const ResolvedSpan& ahead : checkpoint_.ahead) spans_.Forward(ahead);
  SetSinkLowerBound();
}

Status Frontier::Deliver(const EncodedEvent& event, Instant now, const std::stop_token& stop) {
  is_partial_ = event.progress.is_partial;
  newest_ = std::max(newest_, event.oldest.value_or(newest_));
  // The rows before a failure have no progress, so a keeper must not commit them.
  if (event.oldest && !(event.failure && sink_.keeper() != nullptr)) {
    // Either would break a promise that a resolved message or a file's name has made.
    TM_CHECK(!checkpoint_.start.is_zero() && *event.oldest >= checkpoint_.start);
    TM_CHECK(*event.oldest > checkpoint_.frontier);
    TM_TRY(sink_.Emit(event.batch, stop));
    if (commits_at_flush_) flush_due_ = std::min(flush_due_, now + kFlushInterval);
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
  if (const CheckpointKeeper* keeper = sink_.keeper()) {
    // A scan with no stream may start over at a later time, when rows that it had sent are gone.
    is_held_ = progress.is_partial || (is_scan_alone_ && spans_.Frontier().is_zero());
    // While more rows are waiting, fewer commits catch up sooner.
    if (event.oldest && !event.is_full)
      ScheduleBy(last_checkpoint_.value_or(now) + commit_interval_);
    if (keeper->is_full() && !is_held_ && now < due_) return CommitInterim(stop);
  }
  return Tick(now, stop);
}

// Sources resolve about once an interval. A timer that fired between two such events would leave
// every resolved message stale, so checkpoints follow the events, and the timer is a fallback.
void Frontier::Schedule(const Progress& progress, Instant now) {
  if (progress.resolved.empty() && progress.state.empty()) return;
  const Instant allowed = last_checkpoint_ ? *last_checkpoint_ + interval_ : now;
  const bool on_time = !progress.resolved.empty() && now >= allowed - interval_ / 10;
  ScheduleBy(on_time ? allowed : std::max(allowed, now) + interval_);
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
  // What a broken scan has not yet shown is better left unseen.
  if (is_held_ || (reads_one_snapshot_ && spans_.Frontier().is_zero())) return {};
  is_final &= !checkpoint_.start.is_zero();
  const SourceState at_rest =
      is_partial_ || checkpoint_.start.is_zero() ? SourceState() : source_.StateAtRest();
  ApplyChanges(at_rest, checkpoint_.source_state);
  if (is_final || !at_rest.empty() || due_ != Instant::max()) TM_TRY(Advance(is_final, stop));
  return sink_.Flush(stop);
}

// The only place where progress moves. A crash between any two steps loses nothing.
Status Frontier::Advance(bool always_resolve, const std::stop_token& stop) {
  TM_TRY(sink_.Flush(stop));

  checkpoint_.frontier = spans_.Frontier();
  checkpoint_.ahead = spans_.Ahead();
  const bool is_kept = sink_.keeper() != nullptr;
  if (is_kept) {  // The message commits with its checkpoint.
    TM_TRY(Resolve(always_resolve, stop));
    checkpoint_.resolved = last_resolved_;
  }
  TM_TRY(save_(checkpoint_, false, stop));
  due_ = flush_due_ = Instant::max();
  is_held_ = false;
  SetSinkLowerBound();

  if (!is_kept) TM_TRY(Resolve(always_resolve, stop));
  if (commits_at_flush_) TM_TRY(sink_.Flush(stop));

  source_.Release(checkpoint_);
  return {};
}

Status Frontier::Resolve(bool always, const std::stop_token& stop) {
  const Timestamp frontier = checkpoint_.frontier;
  if (!resolved_interval_ || frontier <= last_resolved_) return {};
  if (!always && Duration(frontier.wall_nanos - last_resolved_.wall_nanos) < *resolved_interval_) {
    return {};
  }
  last_resolved_ = frontier;
  return sink_.EmitResolved(
      frontier, std::bind_front(&Encoder::EncodeResolved, encoder_.get(), frontier), stop);
}

Status Frontier::CommitInterim(const std::stop_token& stop) {
  TM_TRY(sink_.Flush(stop));
  Checkpoint interim = checkpoint_;
  interim.frontier = spans_.Frontier();
  interim.ahead = spans_.Ahead();
  return save_(interim, true, stop);
}

void Frontier::SetSinkLowerBound() {
  sink_.SetLowerBound(checkpoint_.frontier.is_zero() ? checkpoint_.start
                                                     : checkpoint_.frontier.Next());
}

}  // namespace tidemark
