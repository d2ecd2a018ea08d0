#include <fmt/format.h>

#include <algorithm>

#include "simulation/parts.h"
#include "support/rows.h"

namespace tidemark::simulation {
namespace {

constexpr int kKeysInPiece = 2;

Span PieceOf(int first_key) {
  return {fmt::format("k{:02}", first_key), fmt::format("k{:02}", first_key + kKeysInPiece)};
}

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
    world_.Heartbeat();
    if (from_.start.is_zero()) {
      position_ = world_.log.size();
      const Timestamp start = world_.log.back().time;
      TM_TRY(Push({}, {.state = Position(), .start = start, .save_now = true}));
      TM_TRY(Scan(start));
    } else {
      position_ = PositionOf(from_);
      if (position_ < world_.released) return Error{"history was released past the checkpoint"};
      if (!from_.source_state.contains("scanned")) TM_TRY(ResumeScan());
    }
    for (bool is_last = false; !is_last;) {
      is_last = world_.written == World::kTransactions;
      world_.Heartbeat();
      for (const size_t end = world_.log.size(); position_ < end;) TM_TRY(Stream(true));
      TM_TRY(Push({}, {.resolved = {{Watched(), world_.log[position_ - 1].time}}}));
    }
    return {};
  }

 private:
  static size_t PositionOf(const Checkpoint& checkpoint) {
    return std::stoul(checkpoint.source_state.at("position"));
  }
  SourceState Position() const { return {{"position", std::to_string(position_)}}; }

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

  Status Stream(bool may_resolve) {
    const auto [time, changes] = world_.log[position_++];
    RowBatch rows;
    for (const auto& [key, value] : changes) {
      Append(Operation::kUpdate, time, key, value, rows);
      if (world_.Draw(3) == 0) TM_TRY(Push(std::exchange(rows, {}), {.is_partial = true}));
    }
    Progress progress{.state = Position()};
    if (may_resolve && world_.Draw(3) == 0) progress.resolved = {{Watched(), time}};
    return Push(std::move(rows), std::move(progress));
  }

  Status ResumeScan() {
    const size_t snapshot = world_.log.size();
    if (world_.bug == Bug::kRestartedScan) position_ = snapshot;
    while (position_ < snapshot) TM_TRY(Stream(false));
    TM_TRY(Push({}, {.state = Position(), .save_now = true}));
    const Timestamp time = world_.log[snapshot - 1].time.Next();
    // Its own timestamp is the first that may be resolved.
    return Scan(time);
  }

  // Several pieces are under way at once, unless the sink needs one at a time.
  Status Scan(Timestamp time) {
    std::vector<std::pair<int, Rows>> pieces;
    const Rows rows = world_.RowsAt(time);
    for (int first = 0; first < World::kKeys; first += kKeysInPiece) {
      const auto covers = [piece = PieceOf(first)](const ResolvedSpan& done) {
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
      const Progress done{.resolved = {{PieceOf(first), time}}};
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
    return Push({}, {.state = {{"scanned", "yes"}}, .save_now = true});
  }

  World& world_;
  const bool is_transactional_;
  const TableVersion table_ = MakeTable("t", {"k", "v"});
  Checkpoint from_;
  size_t position_ = 0;  // Of the next transaction.
  EventWriter* out_ = nullptr;
};

class ModelOrigin final : public Origin {
 public:
  explicit ModelOrigin(World& world) : world_(world) {}

  SourceClass source_class() const override { return SourceClass::kPostgres; }
  Gauge MakeGauge(const std::stop_token& /*stop*/) override { return nullptr; }
  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return std::make_unique<ModelSource>(world_, request.options.is_transactional());
  }

 private:
  World& world_;
};

}  // namespace

std::unique_ptr<Origin> MakeOrigin(World& world) { return std::make_unique<ModelOrigin>(world); }

}  // namespace tidemark::simulation
