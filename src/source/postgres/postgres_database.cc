#include "source/postgres/postgres_database.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "source/postgres/admin/commands.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/admin/slot_owners.h"
#include "source/postgres/postgres_source.h"
#include "source/postgres/scan/condition.h"
#include "source/postgres/state.h"

namespace tidemark::pg {
namespace {

// Reads how much log each slot keeps, and marks this process's slots with advisory locks.
class SlotGauge final : public RetentionGauge {
 public:
  SlotGauge(std::string source, std::stop_token stop)
      : source_(std::move(source)), stop_(std::move(stop)) {}

  Result<Retention> Measure(const SlotOwners& owners) override {
    // After an error the connection closes, and its marks end with it.
    std::unique_ptr<Connection> connection = std::move(connection_);
    if (connection == nullptr) {
      TM_ASSIGN(Connection opened, Connection::Open(source_, Connection::Mode::kSql, stop_));
      connection = std::make_unique<Connection>(std::move(opened));
      marked_.clear();
    }
    TM_TRY(MarkSlots(*connection, marked_, owners));
    Retention retention;
    TM_ASSIGN(retention.now, connection->ServerTime());
    TM_ASSIGN(retention.logs, ReadRetainedLogs(*connection));
    connection_ = std::move(connection);
    return retention;
  }

 private:
  const std::string source_;
  const std::stop_token stop_;
  std::unique_ptr<Connection> connection_;
  SlotOwners marked_;
};

class PostgresDatabase final : public SourceDatabase {
 public:
  PostgresDatabase(std::string source, const SourceTraits& traits)
      : SourceDatabase(traits), source_(std::move(source)) {}

  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return pg::MakeSource(ConfigOf(request));
  }

  std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& stop) override {
    return std::make_unique<SlotGauge>(source_, stop);
  }

  std::string HoldOf(const SourceRequest& request) const override {
    return ConfigOf(request).slot();
  }

  Result<SourceSchema> DescribeTables(const SourceRequest& request,
                                      const std::stop_token& stop) override {
    TM_TRY(CheckSourceSyntax(source_));
    TM_ASSIGN(Connection connection, Connection::Open(source_, Connection::Mode::kSql, stop));
    SourceSchema schema;
    TM_ASSIGN(schema.instance, connection.Instance());
    TM_ASSIGN(schema.tables, pg::DescribeTables(connection, ConfigOf(request)));
    return schema;
  }

  Result<Findings> Inspect(const SourceRequest& request, const std::stop_token& stop) override {
    return Check(ConfigOf(request), stop);
  }

  Status CheckRescan(const Checkpoint& checkpoint, const FeedTable& table,
                     const std::string& condition, const std::stop_token& stop) override {
    TM_ASSIGN(const FeedCatalog catalog, GetCatalog(checkpoint.source_state));
    TM_ASSIGN(Connection connection, Connection::Open(source_, Connection::Mode::kSql, stop));
    return pg::CheckRescan(connection, table, catalog.with_stored_generated, condition);
  }

  Timestamp ReadThrough(const Checkpoint& checkpoint) const override {
    const auto position = GetPosition(checkpoint.source_state);
    return std::max(
        {checkpoint.start, checkpoint.frontier, position ? position->clock : Timestamp()});
  }

  Status KeepTablesWritable(const std::vector<SourceRequest>& feeds,
                            const std::stop_token& stop) override {
    TM_ASSIGN(Connection connection, Connection::Open(source_, Connection::Mode::kSql, stop));
    Status first;
    for (const SourceRequest& feed : feeds) {
      const Config config = ConfigOf(feed);
      if (!config.owns_publication()) continue;
      const auto done = UnpublishUnsafe(connection, config.publication());
      if (!done && first) first = done.error();
    }
    return first;
  }

 private:
  std::string Address() const override { return LabelOfSource(source_); }

  Config ConfigOf(const SourceRequest& request) const {
    constexpr Duration kHeartbeatIntervalMax = std::chrono::seconds(10);
    const SourceNeeds& needs = request.options.needs;
    const bool needs_checkpoints = request.is_durable || needs.shows_progress;
    return {.source = source_,
            .feed_id = request.feed_id,
            .temporary = !request.is_durable,
            .logs_warnings = request.logs_warnings,
            .targets = request.targets,
            .options = request.options,
            .transaction_space = request.transaction_space,
            .backlog_space = request.backlog_space,
            .scan_space = request.scan_space,
            .rescans = request.rescans,
            .scan_progress = request.scan_progress,
            .table_status = request.table_status,
            .heartbeat_interval = needs_checkpoints
                                      ? std::min(needs.checkpoint_interval, kHeartbeatIntervalMax)
                                      : kHeartbeatIntervalMax,
            .not_before = request.not_before};
  }

  const std::string source_;
};

}  // namespace

std::unique_ptr<SourceDatabase> OpenDatabase(const SourceAddress& address,
                                             const SourceTraits& traits) {
  return std::make_unique<PostgresDatabase>(address.text, traits);
}

}  // namespace tidemark::pg
