#include "job/origin.h"

#include <fmt/format.h>

#include <algorithm>
#include <thread>

#include "source/poller/store_source.h"
#include "source/postgres/admin.h"
#include "source/postgres/postgres_source.h"
#include "source/postgres/publication.h"
#include "source/postgres/slot.h"
#include "source/postgres/slot_holds.h"

namespace tidemark {
namespace {

class PostgresOrigin final : public Origin {
 public:
  PostgresOrigin(std::string source, size_t shard) : source_(std::move(source)), shard_(shard) {}

  void AddShard(const std::string& source) {
    others_.push_back(std::make_unique<PostgresOrigin>(source, shards()));
  }

  uint32_t shards() const override { return static_cast<uint32_t>(others_.size() + 1); }
  Origin& Shard(uint32_t shard) override { return shard == 0 ? *this : *others_.at(shard - 1); }
  std::string Label() const override {
    const std::string place = pg::LabelOfSource(source_);
    return fmt::format(fmt::runtime(place.empty() ? "shard {}" : "shard {} ({})"), shard_, place);
  }

  Result<SourceSchema> Survey(const SourceRequest& request, const std::stop_token& stop) override {
    TM_TRY(pg::CheckSourceSyntax(source_));
    TM_ASSIGN(auto connection, pg::Connection::Open(source_, pg::Connection::Mode::kSql, stop));
    SourceSchema schema;
    TM_ASSIGN(schema.instance, connection.Instance());
    TM_ASSIGN(schema.tables, pg::DescribeTables(connection, ConfigOf(request)));
    return schema;
  }

  Result<Findings> Inspect(const SourceRequest& request, const std::stop_token& stop) override {
    return pg::Check(ConfigOf(request), stop);
  }

  SourceClass source_class() const override { return SourceClass::kPostgres; }

  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return pg::MakeSource(ConfigOf(request));
  }

  std::string SlotOf(const SourceRequest& request) const override {
    return ConfigOf(request).slot();
  }

  Status Guard(const std::vector<SourceRequest>& feeds, const std::stop_token& stop) override {
    TM_ASSIGN(auto connection, pg::Connection::Open(source_, pg::Connection::Mode::kSql, stop));
    Status first;
    for (const SourceRequest& feed : feeds) {
      const pg::Config config = ConfigOf(feed);
      if (!config.owns_publication()) continue;
      const auto done = pg::UnpublishUnsafe(connection, config.publication());
      if (!done && first) first = done.error();
    }
    return first;
  }

  Gauge MakeGauge(const std::stop_token& stop) override {
    return [this, stop, kept = std::shared_ptr<pg::Connection>(),
            marked = pg::SlotHolds()](const pg::SlotHolds& held) mutable -> Result<Retention> {
      std::shared_ptr<pg::Connection> connection = std::move(kept);
      if (connection == nullptr) {
        TM_ASSIGN(auto opened, pg::Connection::Open(source_, pg::Connection::Mode::kSql, stop));
        connection = std::make_shared<pg::Connection>(std::move(opened));
        marked.clear();
      }
      TM_TRY(pg::HoldSlots(*connection, marked, held));
      Retention retention;
      TM_ASSIGN(retention.now, connection->ServerTime());
      TM_ASSIGN(retention.logs_by_slot, pg::ReadRetainedLogs(*connection));
      kept = std::move(connection);
      return retention;
    };
  }

 private:
  pg::Config ConfigOf(const SourceRequest& request) const {
    constexpr Duration kHeartbeatIntervalMax = std::chrono::seconds(10);
    const Options& options = request.options;
    const bool needs_checkpoints = request.is_durable || options.resolved || options.has_limits();
    return {.source = source_,
            .feed_id = request.feed_id,
            .temporary = !request.is_durable,
            .logs_warnings = request.logs_warnings,
            .targets = request.targets,
            .options = options,
            .transaction_space = request.transaction_space,
            .backlog_space = request.backlog_space,
            .scan_progress = request.scan_progress,
            .missing_tables = request.missing_tables,
            .heartbeat_interval = needs_checkpoints
                                      ? std::min(options.checkpoint_interval, kHeartbeatIntervalMax)
                                      : kHeartbeatIntervalMax,
            .not_before = request.not_before};
  }

  const std::string source_;
  const size_t shard_;
  std::vector<std::unique_ptr<PostgresOrigin>> others_;
};

class StoreOrigin final : public Origin {
 public:
  explicit StoreOrigin(store::Store& store) : store_(store) {}

  SourceClass source_class() const override { return SourceClass::kStore; }

  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return poller::MakeSource(store_,
                              {request.targets,
                               request.options,
                               request.is_durable ? request.feed_id : "",
                               {.threads = std::clamp(std::thread::hardware_concurrency(), 2U, 4U)},
                               request.scan_progress,
                               request.missing_tables});
  }

  Gauge MakeGauge(const std::stop_token& /*stop*/) override {
    return [](const auto& /*held*/) { return Retention{Timestamp::Now()}; };
  }

 private:
  store::Store& store_;
};

}  // namespace

std::unique_ptr<Origin> MakePostgresOrigin(std::string source,
                                           const std::vector<std::string>& more_shards) {
  auto origin = std::make_unique<PostgresOrigin>(std::move(source), 0);
  for (const std::string& shard : more_shards) origin->AddShard(shard);
  return origin;
}

std::unique_ptr<Origin> MakeStoreOrigin(store::Store& store) {
  return std::make_unique<StoreOrigin>(store);
}

}  // namespace tidemark
