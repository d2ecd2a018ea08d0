#include "source/postgres/opening.h"

#include <algorithm>
#include <thread>
#include <utility>

#include "base/log.h"
#include "base/wait.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/records.h"

namespace tidemark::pg {

Status Opening::Create(std::optional<Connection> replication) {
  const Config& config = parts_.config;
  if (!config.owns_slot) return TakeOver();
  const Status awaited = AwaitCapture(std::move(replication));
  config.table_status->SetStartWait(std::nullopt);
  TM_TRY(awaited);
  TM_ASSIGN(LogReader reader, OpenAtPresent(capture_, config.not_before, stop_));
  Settle(std::move(reader));
  start_ = position_.clock;
  if (!parts_.tables.LeavesToScan().empty()) TM_TRY(OpenScan());
  return SaveCreated();
}

// Waits until the capture logs the feed's tables, and shows the user what that waits for.
Status Opening::AwaitCapture(std::optional<Connection> replication) {
  TableStatus& status = *parts_.config.table_status;
  std::jthread observer([&](const std::stop_token& done) {
    while (Sleep(std::chrono::seconds(1), done) && !capture_.has_begun())
      status.SetStartWait(FindSlotBlockers(parts_.catalog));
  });
  TM_TRY(capture_.Mend(IsAlone(), stop_, std::move(replication)));
  observer = {};
  status.SetStartWait(std::nullopt);
  return AwaitCoverage(capture_, parts_.tables.catalog(), status, stop_);
}

Status Opening::TakeOver() {
  const Config& config = parts_.config;
  TM_ASSIGN(start_, OldestCommitTime(parts_.catalog, config.slot, config.publication));
  TM_ASSIGN(const auto slot, ReadSlot(parts_.catalog, config.slot));
  start_ = std::max(start_, config.not_before.Next());
  const Position start{slot.value_or(SlotInfo{}).confirmed, start_};
  parts_.seat.member->Edit([&](Member::State& state) { state.checkpoint = start; });
  TM_ASSIGN(LogReader reader, OpenAtCheckpoint(capture_, start, stop_));
  Settle(std::move(reader));
  return SaveCreated();
}

Status Opening::CreateAtCursor(LogReader reader) {
  Settle(std::move(reader));
  start_ = *parts_.config.options.cursor;
  return SaveCreated();
}

// The snapshot sees all that is before the feed's position. The heartbeat after it bounds what else
// it sees, and shows that a crash or a failover can undo none of that.
Status Opening::OpenScan() {
  TM_TRY(AwaitLogVisible(capture_, parts_.catalog, parts_.tables.catalog()));
  TM_ASSIGN(scan_, SnapshotScan::Open(parts_.config, parts_.tables, stop_));
  TM_TRY(capture_.AwaitPresent({}, stop_));
  const changelog::Mark present = capture_.changes().newest();
  if (scan_->snapshot()) seen_ = {*scan_->snapshot(), {present.position}};
  const std::optional<Timestamp>& end_time = parts_.config.options.end_time;
  if (!end_time || *end_time > present.time) return {};
  return Error{"end_time has passed while the feed was being created", "choose a later one"};
}

Status Opening::SaveCreated() {
  WatchPromotions();
  Progress created{.start = start_};
  PutUnseen(kAllXids, created.state);
  PutPosition(position_, created.state);
  PutSeenByScan(seen_, created.state);
  parts_.tables.PutChanges(created.state, true);
  return Save(std::move(created));
}

Result<std::vector<ResolvedSpan>> Opening::ScanFirst() {
  if (scan_ == nullptr) return std::vector<ResolvedSpan>();
  TM_ASSIGN(auto finished, scan_->Run(position_, parts_.out, *parts_.config.scan_progress));
  scan_.reset();
  TM_TRY(Save({}));
  return finished;
}

Status Opening::Resume(const Checkpoint& from) {
  start_ = from.start;
  TM_ASSIGN(const Position checkpoint, GetPosition(from.source_state));
  TM_ASSIGN(seen_, GetSeenByScan(from.source_state));
  position_ = checkpoint;
  // A crash or a failover may have taken the end of the server's log back.
  TM_ASSIGN(const Lsn end, ReadInsertPosition(parts_.catalog));
  FeedCatalog& head = parts_.tables.EditHeader();
  head.described_at = std::min(head.described_at, end);
  head.judged_at = std::min(head.judged_at, end);

  Result<LogReader> reader = OpenAtCheckpoint(capture_, checkpoint, stop_);
  if (!reader && reader.error().kind != ErrorKind::kGap) return reader.error();
  std::optional<std::string> gap = WatchPromotions();
  if (!reader) gap = reader.error().cause;
  if (!gap && !head.undecodable.empty()) gap = head.undecodable;
  if (gap) {
    reader = nullptr;
    return StartOver(*gap);
  }
  Settle(*std::move(reader));
  position_ = checkpoint;
  return Save({});
}

// There can be no gap with atomic delivery, where no consumer has a row past the last checkpoint,
// or for a feed that never resumes.
std::optional<std::string> Opening::WatchPromotions() {
  if (parts_.config.options.needs.atomic_delivery || !parts_.config.is_durable) return std::nullopt;
  const Board::Facts server = capture_.board().facts();
  const Lsn logged{capture_.changes().newest().position};
  return parts_.promotions.Start(server.timeline, server.standbys, logged);
}

// After a crash in this function, the next attempt finds the same gap.
Status Opening::StartOver(const std::string& gap) {
  const Config& config = parts_.config;
  if (config.options.on_gap == OnGap::kFail) return GapError(gap, config);
  LogWarning("{}, so each table starts over", gap);
  TM_TRY(capture_.Mend(IsAlone(), stop_));
  // A full log comes to the present only if the feed lets go of its past.
  parts_.seat.member->Edit([](Member::State& state) { state.checkpoint.reset(); });
  capture_.NoteProgress();
  Result<LogReader> reader = OpenAtPresent(capture_, position_.clock, stop_);
  if (!reader && reader.error().kind == ErrorKind::kGap) {
    TM_TRY(capture_.Mend(false, stop_));
    reader = OpenAtPresent(capture_, position_.clock, stop_);
  }
  if (!reader) return reader.error();
  Settle(*std::move(reader));

  TableSet& tables = parts_.tables;
  tables.EditHeader().pending.reset();
  tables.EditHeader().undecodable.clear();
  for (const auto& [root, known] : tables.catalog().tables)
    tables.Edit(root).Apply(TableEvent::kGapReached);
  seen_.reset();
  Progress progress;
  PutPosition(position_, progress.state);
  PutSeenByScan(seen_, progress.state);
  return Save(std::move(progress));
}

// A feed that starts at the present gets a new slot if it is the capture's only member, since
// nobody would read the old slot's backlog.
bool Opening::IsAlone() const {
  return capture_.members().list() == Members::List{parts_.seat.member};
}

void Opening::Settle(LogReader reader) {
  position_ = PositionOf(reader->start().mark);
  parts_.seat.member->Edit([this](Member::State& state) { state.checkpoint = position_; });
  log_.emplace(parts_.seat, std::move(reader), stop_);
}

Status Opening::Save(Progress progress) {
  const Config& config = parts_.config;
  if (config.has_lasting_capture)
    PutCaptureNames({config.slot, config.publication}, progress.state);
  parts_.tables.PutChanges(progress.state);
  parts_.promotions.PutChanges(progress.state);
  progress.save_now = true;
  return parts_.out.Push({.progress = std::move(progress)}, stop_);
}

}  // namespace tidemark::pg
