#include "source/postgres/stream/feed_log.h"

#include <algorithm>
#include <utility>

#include "source/postgres/capture/records.h"

namespace tidemark::pg {
namespace {

bool HasNoRoom(const changelog::Log& log) { return log.writer_wait() >= std::chrono::seconds(1); }

}  // namespace

FeedLog::FeedLog(Seat seat, std::unique_ptr<changelog::Reader> changes, std::stop_token stop)
    : seat_(std::move(seat)), stop_(std::move(stop)), changes_(std::move(changes)) {
  OpenValues({changes_->start().mark.position});
  seat_.member->Edit([](Member::State& state) { state.is_reading = true; });
  seat_.capture->NoteProgress();
}

FeedLog::~FeedLog() {
  seat_.member->Edit([](Member::State& state) { state.is_reading = false; });
  // Blocks that only these readers have kept must not be shed before the capture has noticed.
  seat_.capture->changes().SetShedding(false);
  seat_.capture->NoteProgress();
}

void FeedLog::OpenValues(Lsn position) {
  changelog::Log& log = seat_.capture->values();
  auto opened = changelog::Reader::OpenAt(log, position.value);
  values_ = opened ? *std::move(opened) : changelog::Reader::OpenOldest(log);
  filled_ = values_->start().mark.position;
  has_fill_ = false;
}

Status FeedLog::Await(Duration timeout, Lsn position) {
  // If the fills of the open transaction have filled the log, its end can come only once they may
  // be dropped. Their rows are then read again.
  if (HasNoRoom(seat_.capture->changes()) && HasNoRoom(seat_.capture->values())) {
    values_.reset();
    has_fill_ = false;
    filled_ = 0;
    let_go_at_ = position;
  }
  // Passing the fills lets the capture free them. An error matters only once a fill is needed.
  if (position != let_go_at_) (void)Seek({position.value}, position);
  seat_.member->NoteWaiting(true);
  Status status = changes_->Await(std::min<Duration>(timeout, std::chrono::seconds(2)), stop_);
  seat_.member->NoteWaiting(false);
  return status;
}

bool FeedLog::HasFills(Lsn commit, Lsn position) {
  return Seek({commit.value}, position).value_or(false);
}

Result<const Fill*> FeedLog::Find(Fill::Place place, Lsn position) {
  while (true) {
    TM_ASSIGN(const bool is_there, Seek(place, position));
    if (is_there) return has_fill_ && fill_.place == place ? &fill_ : nullptr;
    seat_.member->NoteWaiting(true);
    const Status waited = values_->Await(std::chrono::seconds(1), stop_, true);
    seat_.member->NoteWaiting(false);
    TM_TRY(waited);
  }
}

FeedLog::LaterFacts FeedLog::FactsAfter(Lsn commit, Oid root) const {
  LaterFacts later;
  bool has_finding = false;
  const auto reader = changelog::Reader::OpenAt(seat_.capture->changes(), commit.value);
  // The first look may have come before the transaction was visible.
  for (int looks = 0; reader && looks < 3;) {
    const changelog::Record* record = (*reader)->Next().value_or(nullptr);
    if (record == nullptr) break;
    if (record->kind != changelog::Kind::kNote) continue;
    if (record->bytes.front() == kLookNote && ++looks == 2) later.are_unchanged = !has_finding;
    if (record->bytes.front() != kFoundNote || record->table != root) continue;
    has_finding = true;
    if (auto facts = DecodeFacts(record->bytes.substr(1))) later.found.push_back(*std::move(facts));
  }
  return later;
}

Result<bool> FeedLog::Seek(Fill::Place place, Lsn position) {
  while (has_fill_ ? fill_.place < place : filled_ <= place.commit_lsn) {
    has_fill_ = false;
    if (values_ == nullptr) {
      OpenValues(position);
      continue;
    }
    Result<const changelog::Record*> record = values_->Next();
    if (record && *record == nullptr) return false;
    if (record && (*record)->kind == changelog::Kind::kEnd) {
      filled_ = changelog::MarkOf(**record).position;
    } else if (const Status read = record ? fill_.Decode((*record)->bytes) : record.error()) {
      has_fill_ = true;
    } else if (read.error().kind == ErrorKind::kRecycle) {
      values_.reset();
    } else if (read.error().kind == ErrorKind::kLogLost) {
      // The transaction goes without its fills, so its rows are read again.
      values_.reset();
      filled_ = place.commit_lsn + 1;
    } else {
      return read.error();
    }
  }
  return true;
}

}  // namespace tidemark::pg
