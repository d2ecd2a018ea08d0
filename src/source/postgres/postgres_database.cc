#include "source/postgres/postgres_database.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/log.h"
#include "source/postgres/admin/commands.h"
#include "source/postgres/admin/inventory.h"
#include "source/postgres/admin/publication.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/admin/slot_owners.h"
#include "source/postgres/cursor.h"
#include "source/postgres/postgres_source.h"
#include "source/postgres/scan/condition.h"
#include "source/postgres/state.h"

namespace tidemark::pg {
namespace {

// Reads how much log each slot keeps, and marks this process's slots with advisory locks.
class SlotGauge final : public RetentionGauge {
 public:
  SlotGauge(std::string source, Captures& captures, std::stop_token stop)
      : source_(std::move(source)), captures_(captures), stop_(std::move(stop)) {}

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
    TM_ASSIGN(const auto slots, ReadRetainedLogs(*connection));
    for (const auto& [name, slot] : slots) retention.logs[name] = slot.log;
    for (const auto& capture : captures_.List()) {
      const auto slot = slots.find(capture->access().slot);
      if (slot != slots.end()) AddMembers(*capture, slot->second, retention);
    }
    // What cannot be dropped now is tried again, and its job reports the failure.
    (void)captures_.Sweep(*connection);
    connection_ = std::move(connection);
    return retention;
  }

 private:
  // A feed is not to blame for the log before its own checkpoint that another feed keeps.
  static void AddMembers(Capture& capture, const SlotRetention& slot, Retention& retention) {
    for (const auto& member : capture.members().list()) {
      const std::optional<Position> checkpoint = member->state().checkpoint;
      if (!checkpoint) continue;
      RetainedLog& own = retention.logs[member->feed_id()] = slot.log;
      own.unread_bytes =
          std::min(own.unread_bytes,
                   std::max(slot.server_end, checkpoint->lsn).value - checkpoint->lsn.value);
      own.bytes -= std::min(own.bytes, slot.log.unread_bytes - own.unread_bytes);
      own.held_log_bytes = capture.keeper().BytesFrom(checkpoint->lsn);
      if (const auto interest = member->state().interest)
        own.oldest = OldestCursor(capture, *interest);
      own.warning = capture.keeper().blockage();
      if (!own.warning) own.warning = capture.keeper().WarningFor(*own.held_log_bytes);
    }
  }

  const std::string source_;
  Captures& captures_;
  const std::stop_token stop_;
  std::unique_ptr<Connection> connection_;
  SlotOwners marked_;
};

class PostgresDatabase final : public SourceDatabase {
 public:
  PostgresDatabase(const SourceAddress& address, const SourceTraits& traits)
      : SourceDatabase(traits),
        source_(address.text),
        has_state_(!address.space.state.empty()),
        captures_(address.text, address.space, address.shard) {}

  std::unique_ptr<Source> MakeSource(const SourceRequest& request) override {
    return pg::MakeSource(ConfigOf(request), captures_);
  }

  std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& stop) override {
    return std::make_unique<SlotGauge>(source_, captures_, stop);
  }

  std::string HoldOf(const SourceRequest& request) const override {
    return NamedConfigOf(request, false).slot;
  }

  Status Keep(const SourceRequest& request, const std::string& identity,
              const Checkpoint& checkpoint) override {
    TM_TRY(captures_.Load());
    return captures_.Keep(ConfigOf(request), identity, checkpoint);
  }

  Status StartCaptures(const std::set<std::string>* feeds, const std::stop_token& stop) override {
    TM_TRY(captures_.Load());
    const Status started = captures_.Start(feeds, stop);
    if (!started) LogWarning(started.error().In("cannot yet drop a slot that no job needs"));
    return {};
  }

  std::vector<CaptureView> ViewCaptures() const override {
    std::vector<CaptureView> views;
    for (const auto& capture : captures_.List()) views.push_back(capture->View());
    return views;
  }

  Result<SourceSchema> DescribeTables(const SourceRequest& request,
                                      const std::stop_token& stop) override {
    TM_ASSIGN(Connection connection, ConnectToSource(source_, stop));
    SourceSchema schema;
    TM_ASSIGN(schema.instance, connection.Instance());
    TM_ASSIGN(schema.tables, pg::DescribeTables(connection, ConfigOf(request)));
    return schema;
  }

  Result<Findings> Inspect(const SourceRequest& request, const std::stop_token& stop) override {
    return Check(NamedConfigOf(request, true), stop);
  }

  Result<Inventory> TakeInventory(const std::stop_token& stop) override {
    TM_ASSIGN(Connection connection, ConnectToSource(source_, stop));
    return pg::TakeInventory(connection, NamedConfigOf({}, true));
  }

  Status CheckRescan(const Checkpoint& checkpoint, const FeedTable& table,
                     const std::string& condition, const std::stop_token& stop) override {
    TM_ASSIGN(const FeedCatalog catalog, GetCatalog(checkpoint.source_state));
    TM_ASSIGN(Connection connection, captures_.SharedPool()->Connect(PoolUse::kQuery, stop));
    return pg::CheckRescan(connection, table, catalog, condition);
  }

  Timestamp ReadThrough(const Checkpoint& checkpoint) const override {
    const auto position = GetPosition(checkpoint.source_state);
    return std::max(
        {checkpoint.start, checkpoint.frontier, position ? position->clock : Timestamp()});
  }

  bool IsRescanning(const Checkpoint& checkpoint) const override {
    const auto catalog = GetCatalog(checkpoint.source_state);
    return catalog && !catalog->rescans.empty();
  }

  Status KeepTablesWritable(const std::vector<SourceRequest>& feeds,
                            const std::stop_token& stop) override {
    std::set<std::string> publications;
    for (const SourceRequest& feed : feeds) {
      const Config config = NamedConfigOf(feed, false);
      if (config.owns_publication) publications.insert(config.publication);
    }
    for (const auto& capture : captures_.List()) {
      if (capture->is_streaming()) publications.erase(capture->access().publication);
    }
    Connection connection = captures_.SharedPool()->Attach(PoolUse::kQuery, stop);
    Status first;
    for (const std::string& publication : publications) {
      const auto done = UnpublishUnsafe(connection, publication);
      if (!done && first) first = done.error();
    }
    return first;
  }

  std::string Address() const override { return LabelOfSource(source_); }

 private:
  Config ConfigOf(const SourceRequest& request) const {
    constexpr Duration kHeartbeatIntervalMax = std::chrono::seconds(10);
    const SourceNeeds& needs = request.options.needs;
    const bool needs_checkpoints = request.is_durable || needs.shows_progress;
    Config config = Config::Of(request.targets, request.options, request.feed_id);
    // A feed with a cursor reads the shared log, even if it keeps no state.
    config.has_lasting_capture = has_state_ && config.owns_slot && !needs.fencing &&
                                 (request.is_durable || request.options.cursor);
    if (!request.is_durable && !config.has_lasting_capture)
      config = Config::Of(request.targets, request.options, request.feed_id, true);
    config.source = source_;
    if (needs.fencing) config.mark = config.own_name();
    config.job_id = request.job_id;
    config.is_durable = request.is_durable;
    config.logs_warnings = request.logs_warnings;
    config.transaction_space = request.transaction_space;
    config.scan_space = request.scan_space;
    config.rescans = request.rescans;
    config.scan_progress = request.scan_progress;
    config.table_status = request.table_status;
    config.heartbeat_interval = needs_checkpoints
                                    ? std::min(needs.checkpoint_interval, kHeartbeatIntervalMax)
                                    : kHeartbeatIntervalMax;
    config.not_before = request.not_before;
    return config;
  }

  Config NamedConfigOf(const SourceRequest& request, bool is_new) const {
    Config config = ConfigOf(request);
    captures_.Name(config, is_new);
    return config;
  }

  const std::string source_;
  const bool has_state_;
  Captures captures_;
};

}  // namespace

std::unique_ptr<SourceDatabase> OpenDatabase(const SourceAddress& address,
                                             const SourceTraits& traits) {
  return std::make_unique<PostgresDatabase>(address, traits);
}

}  // namespace tidemark::pg
