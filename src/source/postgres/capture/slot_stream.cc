#include "source/postgres/capture/slot_stream.h"

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/wire.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/gap.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// A sample of the stream ends with either of these.
constexpr uint64_t kSampleMessages = 4096;
constexpr uint64_t kSampleBytes = 2 * kMiB;
// The server frees log only as a walsender passes through it, so the stream is restarted each time
// the bulk reader is this far ahead.
constexpr uint64_t kRestartDistance = 1024 * kMiB;

}  // namespace

Status SlotStream::Start(Connection replication, Lsn from) {
  auto stream = ReplicationStream::Start(std::move(replication), access_, from, confirmation_);
  // Look for a gap only now, when nobody else can move the slot. A lost slot also makes the start
  // fail, so the gap is reported first.
  TM_ASSIGN(const auto gap, FindGapInSlot(catalog_, access_.slot, from));
  if (gap) return Gap(*gap);
  TM_ASSIGN(stream_, std::move(stream));
  position_ = stream_position_ = from;
  may_repeat_ = false;
  sample_start_.reset();
  huge_values_ = {};
  return {};
}

Result<std::optional<std::string_view>> SlotStream::Next() {
  if (std::exchange(is_after_commit_, false)) TM_TRY(ChoosePath());
  if (bulk_ != nullptr) {
    if (catalog_.stop().stop_requested()) return Stopped();
    TM_ASSIGN(const auto message, bulk_->Next());
    if (message) {
      message_lsn_ = message->lsn;
      return std::optional(message->bytes);
    }
    const std::optional<BulkReader::Outcome> outcome = bulk_->outcome();
    TM_TRY(outcome ? HandBack(*outcome) : Bridge());
    if (bulk_ != nullptr) return std::optional<std::string_view>();
  }
  return NextOfStream();
}

Result<std::optional<std::string_view>> SlotStream::NextOfStream() {
  while (true) {
    auto bytes = stream_->Next();
    if (!bytes || !*bytes) return bytes;
    const std::string_view message = **bytes;
    huge_values_.Count(message.size());
    if (may_repeat_ && IsRepeat(message)) continue;
    message_lsn_ = stream_->message_lsn();
    ++sample_.messages;
    sample_.message_bytes += message.size();
    return bytes;
  }
}

// A Begin has the position of its commit. A Relation is skipped too, since the tail had the same.
bool SlotStream::IsRepeat(std::string_view message) {
  if (message.starts_with('B'))
    may_repeat_ = Lsn{WireReader(message.substr(1)).Read<uint64_t>()} < position_;
  return may_repeat_;
}

// Called between two transactions of the bulk reader.
Status SlotStream::Bridge() {
  if (!bulk_->is_at_tail()) return {};
  if (!std::exchange(is_bridging_, true)) return Restart();
  TM_ASSIGN(const bool is_ready, stream_->HasReached(stream_position_));
  return is_ready ? HandBack({}) : Status();
}

Status SlotStream::Await(Duration timeout) {
  if (bulk_ == nullptr) return stream_->Await(timeout);
  return bulk_->Await(is_bridging_ ? std::min<Duration>(timeout, 10ms) : timeout, catalog_.stop());
}

void SlotStream::NoteCommitTime(int64_t commit_nanos) {
  if (bulk_ == nullptr) stream_->NoteCommitTime(commit_nanos);
}

std::optional<Pace> SlotStream::TakeSample() {
  if (sample_start_ && sample_.messages < kSampleMessages && sample_.message_bytes < kSampleBytes)
    return std::nullopt;
  Pace sample = std::exchange(sample_, {});
  // Messages that have waited in the socket's buffers seem fast from one end, but not from both.
  const Instant now = MonotonicNow();
  const int64_t sent = stream_->sent_nanos();
  sample.time = std::max<Duration>(now - std::exchange(sample_began_, now),
                                   Duration(sent - std::exchange(sample_sent_nanos_, sent)));
  const std::optional<Lsn> start = std::exchange(sample_start_, position_);
  if (!start) return std::nullopt;
  sample.log_bytes = position_.value - start->value;
  return sample;
}

Status SlotStream::ChoosePath() {
  if (bulk_ != nullptr) {
    if (position_.value - stream_position_.value >= kRestartDistance) TM_TRY(Restart());
    return Bridge();
  }
  stream_position_ = position_;
  if (huge_values_.IsDue() && !access_.temporary) return Restart();
  const std::optional<Pace> sample = TakeSample();
  // A temporary slot would end with its stream, and bulk reading has to restart the stream.
  if (!sample || !sample->is_dense() || !stream_->is_behind() || access_.temporary ||
      MonotonicNow() < next_try_) {
    return {};
  }
  const size_t workers = bulk_workers_();
  if (workers == 0) return {};
  next_try_ = MonotonicNow() + 1s;
  TM_ASSIGN(const bool is_worth_it, BulkReader::IsWorthStarting(catalog_, access_.slot, position_));
  if (is_worth_it)
    bulk_ = std::make_unique<BulkReader>(access_, space_, position_, *sample, workers);
  return {};
}

Status SlotStream::HandBack(const BulkReader::Outcome& outcome) {
  bulk_.reset();
  sample_start_.reset();
  const Status& status = outcome.status;
  next_try_ = MonotonicNow() + (!status ? 60s : outcome.is_slower ? pause_after_slower_ : 1s);
  pause_after_slower_ =
      outcome.is_slower ? std::min<Duration>(2 * pause_after_slower_, 5min) : kFirstPause;
  LogInfo("back on the stream at {}{}", position_.ToString(),
          !status             ? ", since bulk reading has failed: " + status.error().cause
          : outcome.is_slower ? ", which is faster here"
                              : "");
  may_repeat_ = std::exchange(is_bridging_, false);
  return may_repeat_ || position_ == stream_position_ ? Status() : Restart();
}

Status SlotStream::Restart() {
  stream_.reset();
  TM_ASSIGN(Connection replication, OpenReplication(access_, catalog_));
  TM_TRY(AwaitSlotFree(catalog_, access_.slot));
  return Start(std::move(replication), position_);
}

}  // namespace tidemark::pg
