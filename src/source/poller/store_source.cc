#include "source/poller/store_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "source/policies.h"
#include "source/poller/membership.h"
#include "source/poller/piece.h"
#include "source/poller/retarget.h"
#include "source/poller/table_scans.h"
#include "source/scan_pace.h"

namespace tidemark::poller {
namespace {

// Keeps the rows of the first event that it is given.
struct FirstBatch final : EventWriter {
  Status Push(Event event, const std::stop_token& /*stop*/) override {
    if (rows.empty()) rows = std::move(event.rows);
    return {};
  }

  RowBatch rows;
};

class StoreSource final : public Source {
 public:
  StoreSource(store::Store& store, Config config) : store_(store), config_(std::move(config)) {}

  Result<std::string> Connect(const std::stop_token& /*stop*/) override {
    return std::string(kStoreInstance);
  }

  Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                         const std::stop_token& stop) override {
    from_ = from;
    is_new_ = from.start.is_zero();
    const std::optional<Timestamp> at = is_new_ ? config_.options.cursor : NeededBy(from);
    TM_ASSIGN(auto hold, at ? timeline().HoldAt(*at, stop) : timeline().HoldNow());
    if (is_new_) TM_TRY(Begin(hold.timestamp()));
    hold_.emplace(std::move(hold));

    TM_ASSIGN(Roster roster, Roster::Read(from_.source_state));
    for (const auto& [id, member] : roster.members) {
      if (store_.catalog().At(id, DescribedAt(member, roster, from_)) != nullptr) continue;
      return Error{
          fmt::format("the store does not have the table {} that this feed read", member.name),
          "restore the whole state directory from one copy", Retry::kNever};
    }
    list_.emplace(store_.catalog(), config_.targets, config_.options, std::move(roster),
                  NeededBy(from_));
    return TablesAt(from_);
  }

  Result<std::vector<FeedTable>> TablesAt(const Checkpoint& checkpoint) override {
    TM_ASSIGN(const auto versions, VersionsAt(checkpoint));
    std::vector<FeedTable> tables;
    for (const TableVersion* table : versions) {
      const auto& [database, schema, name] = table->path;
      tables.push_back({table->table_id, {{database, schema, name}}, table->topic});
    }
    return tables;
  }

  Result<SourceSchema> Describe() override {
    SourceSchema schema{std::string(kStoreInstance), TIDEMARK_VERSION};
    TM_ASSIGN(const auto versions, VersionsAt(from_));
    for (const TableVersion* table : versions) schema.tables.push_back(*table);
    TM_ASSIGN(const Roster roster, Roster::Read(from_.source_state));
    const Timestamp position = PositionOf(from_);
    const bool has_pieces = std::ranges::any_of(
        from_.ahead, [&](const ResolvedSpan& ahead) { return ahead.timestamp > position; });
    for (const auto& [id, member] : roster.members) {
      if (!position.is_zero() && member.scan_at <= NeededBy(from_) && !member.scan_from)
        schema.needs_no_scan.insert(id);
      if (member.joins_late && member.scan_at > NeededBy(from_) && !has_pieces)
        schema.skipped_until_scan.insert(id);
      if (member.joins_late) schema.scanned_by = std::max(schema.scanned_by, member.scan_at);
    }
    for (const store::DescriptorPtr& table : store_.catalog().Tables(store::kLatest)) {
      if (!roster.members.contains(table->id) && config_.targets.Excludes(PathOf(table->name)))
        schema.excluded.push_back(PathOf(table->name));
    }
    schema.would_watch = std::bind_front(&Targets::MatchesPattern, config_.targets);
    return schema;
  }

  Result<RowBatch> Sample(uint32_t table_id, const std::stop_token& stop) override {
    const Lease* lease = list_->LeaseOf(table_id);
    if (lease == nullptr) return RowBatch();
    FirstBatch first;
    BatchWriter out(first, stop);
    PieceBudget budget{.bytes = kBatchBytes, .rows = kSampledRowsMax};
    TM_TRY(WritePiece(store_.engine(), *list_, {*lease, from_.start}, "", budget, out, stop));
    TM_TRY(out.Flush({}));
    return std::move(first.rows);
  }

  Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& change,
                              const std::stop_token& /*stop*/) override {
    return poller::Retarget(store_, {config_.targets, config_.options}, from, change);
  }

  void SetCopyReader(const std::shared_ptr<CopyReader>& reader) override { copy_reader_ = reader; }

  Span Watched() const override { return KeysAndScans(); }

  Status Run(EventWriter& out, const std::stop_token& stop) override {
    const SourceOptions& options = config_.options;
    if (is_new_) TM_TRY(Announce(out, stop));
    if (Event news = list_->AnnounceNewRules(NeededBy(from_).Next()); !news.progress.state.empty())
      TM_TRY(out.Push(std::move(news), stop));
    PollLimits limits = config_.limits;
    if (options.needs.partial_commits) limits = {limits.piece_bytes, 1, true};
    if (!options.ends_soon()) limits.first_scan_time = kFirstSnapshotTime;
    ScanPace pace(out);
    Poller poller(store_, *list_, from_, limits, *config_.scan_progress, pace);
    if (poller.position().is_zero()) TM_TRY(poller.Scan(from_.start, stop));
    if (options.is_scan_only()) return {};

    TableScans scans({store_, *list_, poller, pace, *config_.scan_progress, *config_.table_status,
                      copy_reader_, kBatchBytes / 2});
    const Timestamp last = options.end_time ? options.end_time->Prev() : store::kLatest;
    while (poller.position() < last) TM_TRY(Follow(poller, scans, pace, last, stop));
    return scans.Finish(stop);
  }

  void Release(const Checkpoint& saved) override {
    // The old hold stays until the new one is there.
    auto hold = timeline().HoldAt(NeededBy(saved), {});
    if (!hold) return;
    hold_.emplace(*std::move(hold));
    if (config_.protection.empty()) return;
    if (const Status moved = timeline().Protect(config_.protection, NeededBy(saved)); !moved) {
      LogWarning(moved.error());
    }
  }

  Status Drop(const std::stop_token& /*stop*/) override {
    return config_.protection.empty() ? Status() : timeline().Unprotect(config_.protection);
  }

 private:
  store::Timeline& timeline() { return store_.timeline(); }

  static Timestamp DescribedAt(const Member& member, const Roster& roster, const Checkpoint& at) {
    return std::max(
        {NeededBy(at), roster.followed, member.joins_late ? member.scan_at : Timestamp()});
  }

  Result<std::vector<const TableVersion*>> VersionsAt(const Checkpoint& checkpoint) {
    TM_ASSIGN(const Roster roster, Roster::Read(checkpoint.source_state));
    std::vector<const TableVersion*> versions;
    for (const auto& [id, member] : roster.members) {
      const Lease& lease = list_->leases().At(id, member, DescribedAt(member, roster, checkpoint));
      for (const View& view : lease.views) versions.push_back(&view.table);
    }
    return versions;
  }

  // Makes the first checkpoint of a new feed.
  Status Begin(Timestamp start) {
    const SourceOptions& options = config_.options;
    if (options.end_time && *options.end_time <= start) {
      return Error{fmt::format("end_time is not after the feed's start, {}", start.ToReadable()),
                   "give a later end_time, or an earlier cursor"};
    }
    from_.start = start;
    if (options.initial_scan == InitialScan::kNo) from_.frontier = start;
    TM_ASSIGN(const Roster roster, FirstRoster(store_.catalog(), config_.targets, options, start));
    from_.source_state = roster.ToState();
    return {};
  }

  Status Announce(EventWriter& out, const std::stop_token& stop) {
    if (!config_.protection.empty()) TM_TRY(timeline().Protect(config_.protection, from_.start));
    Progress first{.state = from_.source_state, .start = from_.start, .save_now = true};
    if (!from_.frontier.is_zero()) first.resolved.push_back({KeysAndScans(), from_.frontier});
    return out.Push({.progress = std::move(first)}, stop);
  }

  // Polls up to `last`, or until the feed's tables may have changed.
  Status Follow(Poller& poller, TableScans& scans, ScanPace& pace, Timestamp last,
                const std::stop_token& stop) {
    const Timestamp followed = list_->roster().followed;
    config_.table_status->SetWarnings(list_->Missing());
    config_.table_status->SetTroubles(list_->Troubles());
    std::vector<uint32_t> table_ids;
    for (const auto& [id, member] : list_->roster().members) table_ids.push_back(id);
    store::RecentWrites::Watch watch(store_.recent(), std::move(table_ids));
    Instant wake;
    // Poll at a steady beat even if nothing commits, since checkpoints follow the polls.
    for (Instant beat = MonotonicNow();; watch.Wait(std::min(beat, wake), stop)) {
      if (config_.rescans && MonotonicNow() >= rescans_due_) {
        TM_TRY(scans.TakeUp(config_.rescans(), stop));
        rescans_due_ = MonotonicNow() + std::chrono::seconds(1);
      }
      TM_ASSIGN(const bool has_sent,
                !scans.is_active() || pace.has_room() ? scans.SendPiece(last, stop) : false);
      TM_TRY(poller.Poll(std::min(timeline().HighWater(), last), stop));
      if (SourceState state = list_->ForgetFormerFilters(poller.position()); !state.empty()) {
        TM_TRY(pace.Push({.progress = {.state = std::move(state), .save_now = true}}, stop));
        return NewFiltersHold();
      }
      if (poller.position() >= last || list_->roster().followed != followed) return {};
      if (stop.stop_requested()) return Stopped();
      const Instant now = MonotonicNow();
      if (now >= beat) {
        const int64_t left =
            std::max<int64_t>(last.wall_nanos - poller.position().wall_nanos, 1'000'000);
        beat = now + std::min(config_.options.needs.checkpoint_interval, Duration(left));
      }
      wake = config_.rescans ? rescans_due_ : Instant::max();
      if (scans.is_active()) wake = pace.retry_at();
      if (has_sent) wake = now;
    }
  }

  store::Store& store_;
  const Config config_;
  Checkpoint from_;
  bool is_new_ = false;
  std::shared_ptr<CopyReader> copy_reader_;
  Instant rescans_due_;
  std::optional<Watchlist> list_;
  std::optional<store::Timeline::Hold> hold_;  // After Prepare, only Release touches it.
};

}  // namespace

std::unique_ptr<Source> MakeSource(store::Store& store, Config config) {
  return std::make_unique<StoreSource>(store, std::move(config));
}

}  // namespace tidemark::poller
