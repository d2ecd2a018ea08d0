#include "source/postgres/capture/recorder.h"

#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/wire.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// Longer than the usual heartbeat interval, so that the looks which follow heartbeats are enough.
constexpr Duration kLookInterval = 1500ms;
// Rest between looks can be saved up, so that one slow look delays no resolved timestamp.
constexpr Duration kSavedRestMax = 10s;

Error OutOfOrder(std::string_view what) {
  return {fmt::format("the server sent {}", what), "", Retry::kWithBackoff};
}

}  // namespace

Status Recorder::Begin(const changelog::Notes& notes) {
  TM_TRY(surveyor_.Load(notes));
  return TakeLook();
}

Status Recorder::Run() {
  while (true) {
    TM_ASSIGN(const auto message, stream_.Next());
    if (message) {
      TM_TRY(Take(*message));
      continue;
    }
    parts_.writer.Flush();
    if (!open_ && IsLookDue()) TM_TRY(TakeLook());
    TM_TRY(stream_.Await(open_ ? 500ms : std::clamp<Duration>(look_due_ - MonotonicNow(), 0s, 1s)));
  }
}

Status Recorder::Take(std::string_view message) {
  const char tag = message.empty() ? '\0' : message.front();
  if (open_ && (tag == 'I' || tag == 'U' || tag == 'D')) return OnChange(message);
  if (open_ && tag == 'R') return surveyor_.Announce(message, open_->xid, clock_.now());

  TM_ASSIGN(const PgoutputMessage decoded, decoder_.Decode(message));
  if (const auto* logical = std::get_if<LogicalMessage>(&decoded))
    return OnMessage(*logical, message);
  if (const auto* begin = std::get_if<pg::Begin>(&decoded)) {
    // The server starts at the first commit that is not before the position we gave it.
    if (open_ || begin->commit_lsn < position_) {
      return OutOfOrder(fmt::format("the transaction at {} after that at {}",
                                    begin->commit_lsn.ToString(), position_.ToString()));
    }
    open_ = *begin;
    clock_.Begin(begin->commit_nanos);
    stream_.NoteCommitTime(begin->commit_nanos);
    return {};
  }
  if (!open_) return OutOfOrder("a message outside a transaction");
  if (const auto* commit = std::get_if<Commit>(&decoded)) return OnCommit(*commit);
  if (std::holds_alternative<Truncate>(decoded)) return Append(changelog::kEveryTable, message);
  if (std::holds_alternative<Origin>(decoded)) clock_.IgnoreCommitTime();
  return {};
}

Status Recorder::OnChange(std::string_view message) {
  const std::string_view oid = message.substr(1, sizeof(Oid));
  const auto relation = WireReader(oid).Read<Oid>();
  if (message.front() == 'U' && relation != lacks_value_) {
    TM_ASSIGN(const PgoutputMessage update, decoder_.Decode(message));
    if (LacksValue(std::get<Change>(update))) {
      lacks_value_ = relation;
      TM_TRY(Stamp());
      TM_TRY(parts_.writer.Append(kLacksValueTable, oid));
    }
  }
  return Append(relation, message);
}

// Other captures' heartbeats move the clock too, so that a timestamp depends on nothing but the
// stream.
Status Recorder::OnMessage(const LogicalMessage& logical, std::string_view message) {
  if (!open_ || !logical.transactional || logical.prefix != kHeartbeatPrefix) return {};
  if (!is_stamped_) clock_.Raise(parts_.heartbeat.FloorOf(logical.content));
  heartbeat_ = parts_.heartbeat.NumberOf(logical.content);
  // The transactions so far need not wait for the look that may follow.
  if (heartbeat_) parts_.writer.Flush();
  return Append(kHeartbeatTable, message);
}

Status Recorder::Stamp() {
  if (std::exchange(is_stamped_, true)) return {};
  if (!surveyor_.snapshot().Sees(open_->xid)) parts_.board.AddUnseen(open_->xid);
  Encode({*open_, clock_.Tick()}, scratch_);
  return parts_.writer.Begin(scratch_);
}

Status Recorder::Append(uint32_t table, std::string_view message) {
  TM_TRY(Stamp());
  const uint64_t lsn = htobe64(stream_.message_lsn().value);
  return parts_.writer.Append(table, {reinterpret_cast<const char*>(&lsn), sizeof lsn}, message);
}

Status Recorder::OnCommit(const Commit& commit) {
  const std::optional<uint64_t> heartbeat = std::exchange(heartbeat_, std::nullopt);
  if (heartbeat) TM_TRY(surveyor_.AtHeartbeat(*heartbeat, clock_.now()));
  TM_TRY(parts_.writer.End({commit.end_lsn.value, clock_.now(), open_->commit_nanos}));
  stream_.NoteCommit(commit.end_lsn);
  position_ = commit.end_lsn;
  open_.reset();
  is_stamped_ = false;
  lacks_value_ = 0;

  if (heartbeat && *heartbeat == parts_.heartbeat.latest()) look_due_ = rested_;
  if (IsLookDue()) {
    if (!heartbeat) parts_.writer.Flush();
    TM_TRY(TakeLook());
  }
  if (!heartbeat) return {};
  parts_.writer.Flush();
  parts_.board.Post([&](Board::Facts& facts) { facts.passed = *heartbeat; });
  return {};
}

// Behind a backlog no fresh heartbeat arrives, so elapsed time also makes a look due.
Status Recorder::TakeLook() {
  TM_TRY(surveyor_.TakeLook(clock_.now()));
  parts_.writer.Flush();
  const Instant now = MonotonicNow();
  rested_ = std::max(rested_, now - kSavedRestMax) + surveyor_.rest();
  look_due_ =
      std::max(rested_, now + std::clamp<Duration>(interval_() * 3 / 2, 50ms, kLookInterval));
  return {};
}

}  // namespace tidemark::pg
