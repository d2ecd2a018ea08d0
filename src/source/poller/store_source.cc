#include "source/poller/store_source.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace tidemark::poller {
namespace {

// The checkpoint has a topic for each table's id, so a feed stays with a table that is renamed, and
// never takes another for it.
constexpr std::string_view kTableEntry = "table/";

class StoreSource final : public Source {
 public:
  StoreSource(store::Store& store, Config config) : store_(store), config_(std::move(config)) {}

  Result<std::string> Connect(const std::stop_token& /*stop*/) override {
    return std::string("the embedded store");
  }

  Result<std::vector<std::string>> Prepare(const Checkpoint& from,
                                           const std::stop_token& stop) override {
    from_ = from;
    is_new_ = from.start.is_zero();
    const std::optional<Timestamp> at = is_new_ ? config_.options.cursor : NeededBy(from);
    TM_ASSIGN(auto hold, at ? timeline().HoldAt(*at, stop) : timeline().HoldNow());
    if (is_new_) TM_TRY(Begin(hold.timestamp()));
    hold_.emplace(std::move(hold));

    std::map<uint32_t, std::string> by_table;
    std::vector<std::string> topics;
    for (const auto& [entry, topic] : from_.source_state) {
      const uint32_t id = ParseNumber<uint32_t>(entry.substr(kTableEntry.size())).value_or(0);
      if (store_.catalog().At(id, hold_->timestamp()) == nullptr) {
        return Error{fmt::format("the store does not have the table {} that this feed read", topic),
                     "restore the whole state directory from one copy", Retry::kNever};
      }
      by_table[id] = topics.emplace_back(topic);
    }
    leases_.emplace(store_.catalog(), std::move(by_table));
    return topics;
  }

  Span Watched() const override { return AllKeys(); }

  Status Run(EventWriter& out, const std::stop_token& stop) override {
    const Options& options = config_.options;
    if (is_new_) TM_TRY(Announce(out, stop));
    Poller poller(store_, *leases_, from_, options.diff, config_.limits, out);
    if (from_.frontier.is_zero()) TM_TRY(poller.Scan(from_.start, stop));
    if (options.initial_scan == InitialScan::kOnly) return {};

    std::vector<uint32_t> table_ids;
    for (const auto& [id, topic] : leases_->topics()) table_ids.push_back(id);
    store::RecentWrites::Watch watch(store_.recent(), std::move(table_ids));
    const Timestamp last = options.end_time ? options.end_time->Prev() : store::kLatest;
    // The beat is steady, commits or not, since checkpoints follow it.
    for (Instant beat = MonotonicNow();; watch.Wait(beat, stop)) {
      TM_TRY(poller.Poll(std::min(timeline().HighWater(), last), stop));
      if (poller.frontier() >= last) return {};
      if (stop.stop_requested()) return Stopped();
      if (const Instant now = MonotonicNow(); now >= beat) {
        const int64_t left =
            std::max<int64_t>(last.wall_nanos - poller.frontier().wall_nanos, 1'000'000);
        beat = now + std::min(options.checkpoint_interval, Duration(left));
      }
    }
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
  static Timestamp NeededBy(const Checkpoint& checkpoint) {
    return std::max(checkpoint.start, checkpoint.frontier);
  }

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
      from_.source_state[fmt::format("{}{}", kTableEntry, table->id)] =
          options.full_table_name ? fmt::format("{}.public.{}", store::kDatabaseName, name) : name;
    }
    return {};
  }

  Status Announce(EventWriter& out, const std::stop_token& stop) {
    if (!config_.protection.empty()) TM_TRY(timeline().Protect(config_.protection, from_.start));
    Progress first{.state = from_.source_state, .start = from_.start, .save_now = true};
    if (!from_.frontier.is_zero()) first.resolved.push_back({AllKeys(), from_.frontier});
    return out.Push({.progress = std::move(first)}, stop);
  }

  store::Store& store_;
  const Config config_;
  Checkpoint from_;
  bool is_new_ = false;
  std::optional<LeaseManager> leases_;
  std::optional<store::Timeline::Hold> hold_;  // After Prepare, only Release touches it.
};

}  // namespace

std::unique_ptr<Source> MakeSource(store::Store& store, Config config) {
  return std::make_unique<StoreSource>(store, std::move(config));
}

}  // namespace tidemark::poller
