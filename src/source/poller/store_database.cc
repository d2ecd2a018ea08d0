#include "source/poller/store_database.h"

#include <algorithm>
#include <thread>

#include "source/poller/membership.h"
#include "source/poller/piece.h"
#include "source/poller/store_source.h"

namespace tidemark::poller {
namespace {

// The store keeps history by time, and has no log to measure.
class ClockGauge final : public RetentionGauge {
 public:
  Result<Retention> Measure(const std::map<std::string, int64_t>& /*owners*/) override {
    return Retention{Timestamp::Now()};
  }
};

class StoreDatabase final : public SourceDatabase {
 public:
  StoreDatabase(store::Store& store, const SourceTraits& traits)
      : SourceDatabase(traits), store_(store) {}

  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return poller::MakeSource(
        store_, {.targets = request.targets,
                 .options = request.options,
                 .protection = request.is_durable ? request.feed_id : "",
                 .limits = {.threads = std::clamp(std::thread::hardware_concurrency(), 2U, 4U)},
                 .scan_progress = request.scan_progress,
                 .table_status = request.table_status,
                 .rescans = request.rescans});
  }

  Result<Inventory> TakeInventory(const std::stop_token& /*stop*/) override {
    Inventory inventory;
    for (const store::DescriptorPtr& table : store_.catalog().Tables(store::kLatest)) {
      Inventory::Table& listed = inventory.tables.emplace_back(
          PathOf(table->name), store_.engine().ApproximateBytes(table->span()));
      for (size_t position = 0; position < table->columns.size(); ++position) {
        const store::ColumnDescriptor& column = table->columns[position];
        listed.columns.push_back(
            {column.name, column.type.ToString(), std::ranges::count(table->key, position) != 0});
      }
    }
    return inventory;
  }

  Status CheckRescan(const Checkpoint& checkpoint, const FeedTable& table,
                     const std::string& condition, const std::stop_token& /*stop*/) override {
    const auto hold = store_.timeline().HoldNow();
    const store::DescriptorPtr live = store_.catalog().At(table.id, hold.timestamp());
    if (live == nullptr || live->dropped) return TableIsGone(table.name.ToString());
    TM_TRY(RowCondition::Bind(condition, *live));
    TM_ASSIGN(const Rulebook rules, Rulebook::Read(checkpoint.source_state));
    TableVersion version = ShapeOf(*live, {live->name}, {});
    AttachPlan(*rules.Find(table.id), FilterMode::kEvents, version);
    return CheckRescanCondition(version, condition);
  }

  Timestamp ReadThrough(const Checkpoint& checkpoint) const override {
    return NeededBy(checkpoint);
  }

  bool IsRescanning(const Checkpoint& checkpoint) const override {
    const auto roster = Roster::Read(checkpoint.source_state);
    return roster && !roster->rescans.empty();
  }

  std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& /*stop*/) override {
    return std::make_unique<ClockGauge>();
  }

 private:
  store::Store& store_;
};

}  // namespace

std::unique_ptr<SourceDatabase> OpenDatabase(const SourceAddress& address,
                                             const SourceTraits& traits) {
  return std::make_unique<StoreDatabase>(*address.store, traits);
}

}  // namespace tidemark::poller
