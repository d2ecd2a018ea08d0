#include "source/postgres/capture/slot_stream.h"

#include <utility>

#include "base/log.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/gap.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr uint64_t kSampleMessages = 4096;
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
  position_ = stream_position_ = sample_start_ = from;
  sample_messages_ = 0;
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
    const std::optional<Status> outcome = bulk_->outcome();
    if (!outcome) return std::optional<std::string_view>();
    TM_TRY(HandBack(*outcome));
  }
  auto bytes = stream_->Next();
  message_lsn_ = stream_->message_lsn();
  ++sample_messages_;
  if (bytes && *bytes) huge_values_.Count((*bytes)->size());
  return bytes;
}

Status SlotStream::Await(Duration timeout) {
  return bulk_ != nullptr ? bulk_->Await(timeout, catalog_.stop()) : stream_->Await(timeout);
}

void SlotStream::NoteCommitTime(int64_t commit_nanos) {
  if (bulk_ == nullptr) stream_->NoteCommitTime(commit_nanos);
}

Status SlotStream::ChoosePath() {
  if (bulk_ != nullptr) {
    return position_.value - stream_position_.value < kRestartDistance ? Status() : Restart();
  }
  stream_position_ = position_;
  if (huge_values_.IsDue() && !access_.temporary) return Restart();
  if (sample_messages_ < kSampleMessages) return {};
  const bool is_dense =
      BulkReader::IsDense(std::exchange(sample_messages_, 0),
                          position_.value - std::exchange(sample_start_, position_).value);
  // A temporary slot would end with its stream, and bulk reading has to restart the stream.
  if (!is_dense || !stream_->is_behind() || access_.temporary || MonotonicNow() < next_try_ ||
      !allows_bulk_()) {
    return {};
  }
  next_try_ = MonotonicNow() + 1s;
  TM_ASSIGN(const bool is_worth_it, BulkReader::IsWorthStarting(catalog_, access_.slot, position_));
  if (!is_worth_it) return {};
  LogInfo("catching up in bulk from {}", position_.ToString());
  bulk_ = std::make_unique<BulkReader>(access_, space_, position_);
  return {};
}

Status SlotStream::HandBack(const Status& outcome) {
  bulk_.reset();
  next_try_ = MonotonicNow() + (outcome ? 1s : 60s);
  LogInfo("back on the stream at {}{}", position_.ToString(),
          outcome ? "" : ", since bulk reading has failed: " + outcome.error().cause);
  return position_ == stream_position_ ? Status() : Restart();
}

Status SlotStream::Restart() {
  stream_.reset();
  TM_ASSIGN(Connection replication, OpenReplication(access_, catalog_));
  TM_TRY(AwaitSlotFree(catalog_, access_.slot));
  return Start(std::move(replication), position_);
}

}  // namespace tidemark::pg
