#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "simulation/parts.h"
#include "source/follow_plan.h"
#include "source/registry.h"
#include "source/table_life.h"
#include "support/rows.h"

namespace tidemark::simulation {
namespace {

constexpr int kKeysInPiece = 2;

Span PieceOf(size_t scan, int first_key) {
  return {fmt::format("k{:03}/{:02}", scan, first_key),
          fmt::format("k{:03}/{:02}", scan, first_key + kKeysInPiece)};
}

// Carries out the real FollowPlan on the world's log, as the PostgreSQL follower does on a
// server's.
class ModelSource final : public Source {
 public:
  ModelSource(World& world, bool is_transactional)
      : world_(world), is_transactional_(is_transactional) {}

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
    }
    FollowPlan plan(from_.start, std::chrono::milliseconds(20 * world_.Draw(2)), world_.now);
    while (true) {
      const FollowPlan::Action action = plan.Next({.now = world_.now,
                                                   .clock = clock(),
                                                   .has_pending_changes = marker_ != 0,
                                                   .owes_scan = OwesScan(life_),
                                                   .can_scan = OwesScan(life_)});
      const bool is_last = action.step == FollowPlan::Step::kResolve &&
                           world_.written == World::kTransactions && position_ == world_.log.size();
      TM_TRY(Take(action, plan));
      if (is_last) return {};
    }
  }

 private:
  static size_t PositionOf(const Checkpoint& checkpoint) {
    return std::stoul(checkpoint.source_state.at("state"));
  }
  Timestamp clock() const { return world_.log[position_ - 1].time; }

  SourceState State() const {
    return {{"state", fmt::format("{} {} {} {} {}", position_, static_cast<int>(life_), scan_,
                                  rewrites_, marker_)}};
  }

  void Load(const SourceState& state) {
    int life = 0;
    std::istringstream(state.at("state")) >> position_ >> life >> scan_ >> rewrites_ >> marker_;
    life_ = static_cast<TableLife>(life);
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
    TM_TRY(Push({}, {.state = State(), .start = from_.start, .save_now = true}));
    return Scan(from_.start);
  }

  Status Take(const FollowPlan::Action& action, FollowPlan& plan) {
    using Step = FollowPlan::Step;
    switch (action.step) {
      case Step::kCheckCatalog:
        if (rewrites_ == world_.rewrites) return {};
        if (world_.bug == Bug::kSkippedCheck && world_.Draw(2) == 0) return {};
        rewrites_ = world_.rewrites;
        world_.Heartbeat();
        marker_ = world_.log.size();
        return Save();
      case Step::kReadToMarker:
        while (marker_ != 0) TM_TRY(Stream());
        return Save();
      case Step::kPublish:
        world_.Draw(4) == 0 ? plan.NotePublishFailed(world_.now, {}) : plan.NotePublished();
        return {};
      case Step::kOpenSnapshot:
        plan.NoteSnapshot(world_.Draw(3) != 0);  // Otherwise a writer is open.
        world_.Heartbeat();
        snapshot_ = world_.log.size();
        return {};
      case Step::kReadToSnapshot:
        if (world_.bug == Bug::kRestartedScan) position_ = snapshot_;
        while (position_ < snapshot_) TM_TRY(Stream());
        life_ = Transition(life_, TableEvent::kSnapshotReached);
        return Save();
      case Step::kScan:
        plan.NoteScanned(true);
        return Scan(action.timestamp);
      case Step::kResolve:
        return Announce({.resolved = {{Watched(), action.timestamp}}});
      case Step::kReadStream:
        break;
    }
    // Heartbeats come at a steady pace, so a follower that is behind gains on them.
    const bool has_beat = position_ == world_.log.size() || world_.Draw(4) == 0;
    if (has_beat) world_.Heartbeat();
    for (const size_t end = world_.log.size(); position_ < end;) {
      TM_TRY(Stream());
      const bool is_latest = has_beat && position_ == end;
      if (!plan.NoteCommit({world_.now, clock(), is_latest, is_latest})) break;
    }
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
    const auto [time, changes, is_rewrite] = world_.log[position_++];
    RowBatch rows = std::exchange(held_, {});
    for (const auto& [key, value] : is_rewrite ? decltype(changes)() : changes) {
      Append(Operation::kUpdate, time, key, value, rows);
      if (world_.Draw(3) == 0) TM_TRY(Push(std::exchange(rows, {}), {.is_partial = true}));
    }
    if (position_ == marker_) {
      marker_ = 0;
      life_ = Transition(life_, TableEvent::kScanOwed);
      ++scan_;
    }
    // As in ChangeReader, whole transactions may wait to leave with the next progress.
    held_ = std::move(rows);
    return world_.Draw(3) == 0 ? Status() : Announce({});
  }

  // Several pieces are under way at once, unless the sink needs one at a time.
  Status Scan(Timestamp time) {
    std::vector<std::pair<int, Rows>> pieces;
    const Rows rows = world_.RowsAt(time);
    for (int first = 0; first < World::kKeys; first += kKeysInPiece) {
      const auto covers = [piece = PieceOf(scan_, first)](const ResolvedSpan& done) {
        return done.span.start <= piece.start && piece.end <= done.span.end;
      };
      if (std::ranges::any_of(from_.ahead, covers)) continue;
      pieces.emplace_back(first,
                          Rows(rows.lower_bound(first), rows.lower_bound(first + kKeysInPiece)));
    }
    while (!pieces.empty()) {
      const auto piece =
          pieces.begin() + (is_transactional_ ? 0 : world_.Draw(static_cast<int>(pieces.size())));
      auto& [first, left] = *piece;
      const Progress done{.resolved = {{PieceOf(scan_, first), time}}};
      if (left.size() == 1 && world_.bug == Bug::kScanDoneBeforeFlush) TM_TRY(Push({}, done));
      if (left.empty()) {
        pieces.erase(piece);
        TM_TRY(Push({}, done));
        continue;
      }
      RowBatch batch;
      Append(Operation::kScan, time, left.begin()->first, left.begin()->second, batch);
      left.erase(left.begin());
      TM_TRY(Push(std::move(batch), {.is_partial = true}));
    }
    life_ = Transition(life_, TableEvent::kScanned);
    return Save();
  }

  World& world_;
  const bool is_transactional_;
  const TableVersion table_ = MakeTable("t", {"k", "v"});
  Checkpoint from_;
  // These five are its state in a checkpoint.
  size_t position_ = 0;  // Of the next transaction.
  TableLife life_ = TableLife::kStreaming;
  size_t scan_ = 0;
  int rewrites_ = 0;   // That a check has found.
  size_t marker_ = 0;  // The position after the heartbeat at which they take effect, or zero.

  size_t snapshot_ = 0;
  RowBatch held_;
  EventWriter* out_ = nullptr;
};

class ModelDatabase final : public SourceDatabase {
 public:
  explicit ModelDatabase(World& world) : SourceDatabase(kPostgresTraits), world_(world) {}

  std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& /*stop*/) override {
    return nullptr;
  }
  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return std::make_unique<ModelSource>(world_, request.options.needs.partial_commits);
  }

 private:
  World& world_;
};

}  // namespace

std::unique_ptr<SourceDatabase> MakeDatabase(World& world) {
  return std::make_unique<ModelDatabase>(world);
}

}  // namespace tidemark::simulation
