#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <numeric>
#include <sstream>

#include "simulation/parts.h"
#include "source/follow_plan.h"
#include "source/piece_merger.h"
#include "source/registry.h"
#include "source/table_life.h"
#include "support/rows.h"

namespace tidemark::simulation {
namespace {

Span SpanOfBlock(int block) { return {fmt::format("k{}", block), fmt::format("k{}", block + 1)}; }

Rows InBlock(Rows rows, int block) {
  std::erase_if(rows, [&](const auto& row) { return row.second % World::kBlocks != block; });
  return rows;
}

// Carries out the real FollowPlan on the world's log, and merges pieces with the real PieceMerger,
// as the PostgreSQL follower does on a server's.
class ModelSource final : public Source {
 public:
  explicit ModelSource(World& world) : world_(world) {}

  Result<std::string> Connect(const std::stop_token& /*stop*/) override {
    TM_TRY(world_.Step("connect"));
    return std::string("database");
  }
  Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                         const std::stop_token& /*stop*/) override {
    from_ = from;
    return TablesAt(from);
  }
  Result<std::vector<FeedTable>> TablesAt(const Checkpoint& /*checkpoint*/) override {
    return std::vector<FeedTable>{{1, {{"d", "public", "t"}}, "t"}};
  }
  Result<SourceSchema> Describe() override { return SourceSchema(); }
  Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& /*change*/,
                              const std::stop_token& /*stop*/) override {
    return from;
  }
  Span Watched() const override { return {"a", "z"}; }
  Status Drop(const std::stop_token& /*stop*/) override { return {}; }

  void Release(const Checkpoint& saved) override {
    if (world_.Step("release")) world_.released = std::max(world_.released, PositionOf(saved));
  }

  Status Run(EventWriter& out, const std::stop_token& /*stop*/) override {
    out_ = &out;
    if (from_.start.is_zero()) {
      TM_TRY(Create());
    } else {
      Load(from_.source_state);
      if (position_ < world_.released) return Error{"history was released past the checkpoint"};
      if (OwesScan(life_) && world_.bug == Bug::kRestartedScan && marker_ == 0)
        position_ = world_.log.size();
    }
    scanned_at_ = clock().Next();
    FollowPlan plan(from_.start, std::chrono::milliseconds(20 * world_.Draw(2)));
    while (true) {
      const FollowPlan::Action action = plan.Next({.now = world_.now,
                                                   .clock = clock(),
                                                   .has_look = has_look_,
                                                   .has_pending_changes = marker_ != 0,
                                                   .is_held_back = OwesScan(life_),
                                                   .scanned_at = scanned_at_,
                                                   .has_heartbeat = has_heartbeat_});
      const bool is_last = action.step == FollowPlan::Step::kResolve &&
                           world_.written == World::kTransactions && position_ == world_.log.size();
      TM_TRY(Take(action));
      if (is_last) return {};
    }
  }

 private:
  static size_t PositionOf(const Checkpoint& checkpoint) {
    return std::stoul(checkpoint.source_state.at("state"));
  }
  Timestamp clock() const { return world_.log[position_ - 1].time; }

  SourceState State() const {
    const auto [oldest, newest] = merger_.unseen().value_or(PieceMerger::XidRange());
    return {{"state", fmt::format("{} {} {} {} {} {} {} {}", position_, static_cast<int>(life_),
                                  scan_, rewrites_, marker_, sent_, oldest, newest)}};
  }

  void Load(const SourceState& state) {
    int life = 0;
    PieceMerger::XidRange unseen;
    std::istringstream(state.at("state")) >> position_ >> life >> scan_ >> rewrites_ >> marker_ >>
        sent_ >> unseen.first >> unseen.second;
    life_ = static_cast<TableLife>(life);
    std::vector<PieceMerger::Suspect> suspects;
    for (const uint32_t xid : world_.TakeSnapshot().open) {
      if (xid >= unseen.first && xid <= unseen.second) suspects.push_back({xid, table_.table_id});
    }
    merger_.AddSuspects(suspects);
  }

  Status Announce(Progress progress) {
    progress.state = State();
    return Push(std::exchange(held_, {}), std::move(progress));
  }

  Status Save() { return Announce({.save_now = true}); }

  Status Create() {
    world_.Heartbeat();
    position_ = world_.log.size();
    rewrites_ = world_.rewrites;
    from_.start = clock();
    life_ = Transition(life_, TableEvent::kScanOwed);
    sent_ = 0;
    TM_TRY(Push({}, {.state = State(), .start = from_.start, .save_now = true}));
    return ScanInSnapshot();
  }

  Status Take(const FollowPlan::Action& action) {
    using Step = FollowPlan::Step;
    switch (action.step) {
      case Step::kCheckCatalog:
        has_look_ = false;
        if (rewrites_ == world_.rewrites) return {};
        if (world_.bug == Bug::kSkippedCheck && world_.Draw(2) == 0) return {};
        rewrites_ = world_.rewrites;
        world_.Heartbeat();
        marker_ = world_.log.size();
        return Save();
      case Step::kReadToMarker:
        while (marker_ != 0) TM_TRY(Stream());
        return Save();
      case Step::kStartScans:
        merger_.Observe(world_.TakeSnapshot());
        if (sent_ == World::kBlocks && world_.Draw(8) == 0) BeginScan();  // A rescan.
        return {};
      case Step::kResolve:
        return Announce({.resolved = {{Watched(), action.timestamp}}});
      case Step::kReadToLook:
        break;
    }
    // Heartbeats come at a steady pace, so a follower that is behind gains on them.
    const bool has_beat = position_ == world_.log.size() || world_.Draw(4) == 0;
    if (has_beat) world_.Heartbeat();
    for (const size_t end = world_.log.size(); position_ < end;) {
      TM_TRY(Stream());
      has_heartbeat_ |= has_beat && position_ == end;
      if (world_.Draw(6) == 0) break;
    }
    has_look_ = true;
    return {};
  }

  void Append(Operation operation, Timestamp time, int key, std::optional<int> value,
              RowBatch& rows) const {
    const Texts texts{std::to_string(key), value ? std::to_string(*value) : "NULL"};
    rows.Append({value ? operation : Operation::kDelete, time, &table_, CellsOf(texts)});
  }

  Status Push(RowBatch rows, Progress progress) {
    world_.MaybeWrite();
    TM_TRY(world_.Step("read"));
    return out_->Push({std::move(rows), std::move(progress)}, {});
  }

  // One transaction.
  Status Stream() {
    const auto xid = static_cast<uint32_t>(position_++);
    const auto [time, changes, is_rewrite, visible_at] = world_.log[xid];
    RowBatch rows = std::exchange(held_, {});
    for (const auto& [key, value] : is_rewrite ? decltype(changes)() : changes) {
      const size_t offset = rows.size_bytes();
      Append(Operation::kUpdate, time, key, value, rows);
      merger_.NoteTransaction(xid);
      merger_.NoteChange(RowReader().Unpack(rows.PackedAt(offset)));
      if (world_.Draw(3) == 0) TM_TRY(Push(std::exchange(rows, {}), {.is_partial = true}));
    }
    if (position_ == marker_) {
      marker_ = 0;
      life_ = Transition(life_, TableEvent::kScanOwed);
      BeginScan();
    }
    // As in ChangeReader, whole transactions may wait to leave with the next progress.
    held_ = std::move(rows);
    if (world_.Draw(3) != 0) TM_TRY(Announce({}));
    return AdvanceScan();
  }

  // Sends a piece's rows one by one. `done` goes out after them.
  Status SendRows(const Rows& rows, Timestamp time, const std::function<Status()>& done) {
    if (world_.bug == Bug::kScanDoneBeforeFlush) TM_TRY(done());
    for (const auto& [key, value] : rows) {
      RowBatch batch;
      Append(Operation::kScan, time, key, value, batch);
      TM_TRY(Push(std::move(batch), {.is_partial = true}));
    }
    return world_.bug == Bug::kScanDoneBeforeFlush ? Push({}, {}) : done();
  }

  // The first scan takes its pieces in any order, and may run out of time.
  Status ScanInSnapshot() {
    std::vector<int> blocks(World::kBlocks);
    std::iota(blocks.begin(), blocks.end(), 0);
    while (!blocks.empty()) {
      if (world_.Draw(12) == 0) return Save();
      const auto block = blocks.begin() + world_.Draw(static_cast<int>(blocks.size()));
      const ResolvedSpan span{SpanOfBlock(*block), from_.start};
      TM_TRY(SendRows(InBlock(world_.RowsAt(from_.start), *block), from_.start,
                      [&] { return Push({}, {.resolved = {span}}); }));
      from_.ahead.push_back(span);
      blocks.erase(block);
    }
    sent_ = World::kBlocks;
    life_ = Transition(life_, TableEvent::kScanned);
    return Save();
  }

  void BeginScan() {
    ++scan_;
    sent_ = 0;
    ClosePieces();
    merger_.Void(table_.table_id);
  }

  void ClosePieces() {
    for (const Piece& piece : std::exchange(pieces_, {})) merger_.Close(piece.ticket);
  }

  bool IsFinished(int block) const {
    return scan_ == 0 && std::ranges::any_of(from_.ahead, [&](const ResolvedSpan& done) {
             return done.span.start <= SpanOfBlock(block).start &&
                    SpanOfBlock(block).end <= done.span.end;
           });
  }

  // Takes one step of a scan beside the stream, between two transactions.
  Status AdvanceScan() {
    const int block = sent_ + static_cast<int>(pieces_.size());
    if (block < World::kBlocks && pieces_.size() < 3 && world_.Draw(2) == 0) {
      Piece piece{merger_.Open(table_.table_id), world_.TakeSnapshot()};
      if (!IsFinished(block)) piece.rows = InBlock(world_.RowsIn(piece.snapshot), block);
      world_.MaybeWrite();
      world_.Heartbeat();
      piece.marker = world_.log.size();
      pieces_.push_back(std::move(piece));
      return {};
    }
    if (pieces_.empty() || position_ < pieces_.front().marker || world_.Draw(3) == 0) return {};
    Piece piece = pieces_.front();
    if (merger_.FindUnseen(piece.ticket, piece.snapshot) && world_.bug != Bug::kEarlySnapshot) {
      ClosePieces();
      return {};
    }
    std::erase_if(piece.rows, [&](const auto& row) {
      return world_.bug != Bug::kKeptChangedKeys &&
             merger_.IsOutdated(piece.ticket, piece.snapshot, std::to_string(row.first) + '\0');
    });
    merger_.Observe(piece.snapshot);
    merger_.Close(piece.ticket);
    pieces_.pop_front();
    TM_TRY(Announce({}));
    if (OwesScan(life_)) scanned_at_ = clock().Next();
    return SendRows(piece.rows, clock().Next(), [&] {
      if (++sent_ == World::kBlocks) life_ = Transition(life_, TableEvent::kScanned);
      return Announce({});
    });
  }

  struct Piece {
    PieceMerger::Ticket ticket;
    Snapshot snapshot;
    Rows rows;
    size_t marker = 0;  // The position after its heartbeat.
  };

  World& world_;

  const TableVersion table_ = MakeTable("t", {"k", "v"});
  Checkpoint from_;
  // These six are its state in a checkpoint.
  size_t position_ = 0;  // Of the next transaction.
  TableLife life_ = TableLife::kStreaming;
  size_t scan_ = 0;
  int rewrites_ = 0;   // That a check has found.
  size_t marker_ = 0;  // The position after the heartbeat at which they take effect, or zero.

  int sent_ = World::kBlocks;  // How many blocks the scan beside the stream has sent.

  bool has_look_ = false;
  bool has_heartbeat_ = false;
  PieceMerger merger_;
  std::deque<Piece> pieces_;
  Timestamp scanned_at_;
  RowBatch held_;
  EventWriter* out_ = nullptr;
};

class ModelDatabase final : public SourceDatabase {
 public:
  explicit ModelDatabase(World& world) : SourceDatabase(kPostgresTraits), world_(world) {}

  std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& /*stop*/) override {
    return nullptr;
  }
  std::unique_ptr<Source> MakeSource(const SourceRequest& /*request*/) override {
    return std::make_unique<ModelSource>(world_);
  }

 private:
  World& world_;
};

}  // namespace

std::unique_ptr<SourceDatabase> MakeDatabase(World& world) {
  return std::make_unique<ModelDatabase>(world);
}

}  // namespace tidemark::simulation
