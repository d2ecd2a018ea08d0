#include "source/poller/store_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "source/poller/membership.h"

namespace tidemark::poller {
namespace {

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

    TM_ASSIGN(members_, GetMembers(from_.source_state));
    described_at_.clear();
    std::map<uint32_t, std::string> topics;
    std::vector<FeedTable> tables;
    for (const auto& [id, member] : members_) {
      const Timestamp since = member.joins_late ? member.scan_at : Timestamp();
      const auto table = store_.catalog().At(id, std::max(hold_->timestamp(), since));
      if (table == nullptr) {
        return Error{
            fmt::format("the store does not have the table {} that this feed read", member.topic),
            "restore the whole state directory from one copy", Retry::kNever};
      }
      topics[id] = member.topic;
      described_at_[id] = std::max(hold_->timestamp(), since);
      tables.push_back(
          {id, {{std::string(store::kDatabaseName), "public", table->name}}, member.topic});
    }
    leases_.emplace(store_.catalog(), std::move(topics));
    return tables;
  }

  Result<SourceSchema> Describe() override {
    SourceSchema schema{std::string(kStoreInstance), TIDEMARK_VERSION};
    for (const auto& [id, at] : described_at_) schema.tables.push_back(leases_->At(id, at).table);
    return schema;
  }

  Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& change,
                              const std::stop_token& /*stop*/) override {
    return poller::Retarget(store_, config_.options, from, change);
  }

  Span Watched() const override { return AllKeys(); }

  Status Run(EventWriter& out, const std::stop_token& stop) override {
    const Options& options = config_.options;
    if (is_new_) TM_TRY(Announce(out, stop));
    std::map<Timestamp, std::vector<uint32_t>> scans;
    std::set<uint32_t> late;
    for (const auto& [id, member] : members_) {
      if (member.scan_at <= NeededBy(from_)) continue;
      scans[member.scan_at].push_back(id);
      if (member.joins_late) late.insert(id);
    }
    Poller poller(store_, *leases_, from_, options.wants_before(), config_.limits, out, late);
    if (from_.frontier.is_zero()) TM_TRY(poller.Scan(from_.start, *config_.scan_progress, stop));
    if (options.initial_scan == InitialScan::kOnly) return {};

    const Timestamp last = options.end_time ? options.end_time->Prev() : store::kLatest;
    for (const auto& [at, table_ids] : scans) {
      if (at <= last) TM_TRY(poller.ScanLater(at, table_ids, *config_.scan_progress, stop));
    }
    return Follow(poller, last, stop);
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

  // Makes the first checkpoint of a new feed.
  Status Begin(Timestamp start) {
    const Options& options = config_.options;
    if (options.end_time && *options.end_time <= start) {
      return Error{fmt::format("end_time is not after the feed's start, {}", start.ToReadable()),
                   "give a later end_time, or an earlier cursor"};
    }
    from_.start = start;
    if (options.initial_scan == InitialScan::kNo) from_.frontier = start;
    const store::Catalog& catalog = store_.catalog();
    Members members;
    for (const TableName& target : config_.targets) {
      TM_ASSIGN(const std::string name, store::LocalName(target));
      const store::DescriptorPtr table = catalog.Named(name, start);
      if (table == nullptr) {
        Error missing = store::NoSuchTable(name, catalog.Tables(start));
        if (const auto later = catalog.Named(name, store::kLatest); later && options.cursor) {
          missing.cause = fmt::format("the table \"{}\" did not exist at the cursor", name);
          missing.remedy = "give a later cursor, or scan the table";
        }
        return missing;
      }
      members[table->id] = {TopicOf(PathOf(name), options)};
    }
    from_.source_state = ToState(members);
    return {};
  }

  Status Announce(EventWriter& out, const std::stop_token& stop) {
    if (!config_.protection.empty()) TM_TRY(timeline().Protect(config_.protection, from_.start));
    Progress first{.state = from_.source_state, .start = from_.start, .save_now = true};
    if (!from_.frontier.is_zero()) first.resolved.push_back({AllKeys(), from_.frontier});
    return out.Push({.progress = std::move(first)}, stop);
  }

  Status Follow(Poller& poller, Timestamp last, const std::stop_token& stop) {
    std::vector<uint32_t> table_ids;
    for (const auto& [id, member] : members_) table_ids.push_back(id);
    store::RecentWrites::Watch watch(store_.recent(), std::move(table_ids));
    // The beat is steady, commits or not, since checkpoints follow it.
    for (Instant beat = MonotonicNow();; watch.Wait(beat, stop)) {
      TM_TRY(poller.Poll(std::min(timeline().HighWater(), last), stop));
      if (poller.frontier() >= last) return {};
      if (stop.stop_requested()) return Stopped();
      if (const Instant now = MonotonicNow(); now >= beat) {
        const int64_t left =
            std::max<int64_t>(last.wall_nanos - poller.frontier().wall_nanos, 1'000'000);
        beat = now + std::min(config_.options.checkpoint_interval, Duration(left));
      }
    }
  }

  store::Store& store_;
  const Config config_;
  Checkpoint from_;
  bool is_new_ = false;
  Members members_;
  std::map<uint32_t, Timestamp> described_at_;  // By table.
  std::optional<LeaseManager> leases_;
  std::optional<store::Timeline::Hold> hold_;  // After Prepare, only Release touches it.
};

}  // namespace

std::unique_ptr<Source> MakeSource(store::Store& store, Config config) {
  return std::make_unique<StoreSource>(store, std::move(config));
}

}  // namespace tidemark::poller
