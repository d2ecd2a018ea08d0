#include "source/postgres/admin/slot.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/wait.h"
#include "source/postgres/access.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {

using namespace std::chrono_literals;

std::optional<Error> FindSlotBlockers(Connection& observer) {
  const auto rows = observer.Query(R"(
      SELECT string_agg(blocker, ', ') FROM (
        SELECT format('pid %s in database %I', pid, datname) FROM pg_stat_activity
        WHERE backend_xid IS NOT NULL
        UNION ALL SELECT format('prepared transaction %L', gid) FROM pg_prepared_xacts
        LIMIT 5) open(blocker))");
  if (!rows || rows->IsNull(0, 0)) return std::nullopt;
  return Error{"a new slot waits for the open writing transactions to end: " + rows->Text(0, 0),
               "wait, or end them"};
}

Result<std::optional<SlotInfo>> ReadSlot(Connection& connection, const std::string& name) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT plugin = 'pgoutput' AND database = current_database(), wal_status = 'lost',
             active_pid, confirmed_flush_lsn, two_phase
      FROM pg_replication_slots WHERE slot_name = $1)",
                                              {name}));
  if (rows.size() == 0) return std::optional<SlotInfo>();
  return std::optional(SlotInfo{rows.Bool(0, 0), rows.Bool(0, 1), rows.Int(0, 2),
                                Lsn::Parse(rows.View(0, 3)).value_or(Lsn{}), rows.Bool(0, 4)});
}

Result<std::map<std::string, SlotRetention>> ReadRetainedLogs(Connection& connection) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT slot_name, greatest(pg_current_wal_lsn() - restart_lsn, 0),
        greatest(pg_current_wal_lsn() - coalesce(confirmed_flush_lsn, restart_lsn), 0),
        pg_current_wal_lsn()
      FROM pg_replication_slots WHERE database = current_database())"));
  std::map<std::string, SlotRetention> logs;
  for (int row = 0; row < rows.size(); ++row) {
    logs[rows.Text(row, 0)] = {
        {static_cast<uint64_t>(rows.Int(row, 1)), static_cast<uint64_t>(rows.Int(row, 2))},
        Lsn::Parse(rows.View(row, 3)).value_or(Lsn{})};
  }
  return logs;
}

Status AwaitSlotFree(Connection& connection, const std::string& name) {
  for (const Instant deadline = MonotonicNow() + 10s; MonotonicNow() < deadline;) {
    TM_ASSIGN(const auto slot, ReadSlot(connection, name));
    if (!slot || slot->active_pid == 0) break;
    TM_TRY(Sleep(5ms, connection.stop()));
  }
  return {};
}

Result<Lsn> CreateSlot(Connection& replication, Connection& observer, const std::string& name,
                       bool temporary) {
  const bool fails_over = !temporary && replication.server_version() >= 170000;
  TM_TRY(replication.Send(
      fmt::format("CREATE_REPLICATION_SLOT {} {}LOGICAL pgoutput {}", QuoteName(name),
                  temporary ? "TEMPORARY " : "",
                  fails_over ? "(SNAPSHOT 'nothing', FAILOVER)" : "NOEXPORT_SNAPSHOT")));
  for (Duration timeout = 2s;; timeout = 30s) {
    TM_ASSIGN(const bool done, replication.HasResultWithin(timeout));
    if (done) break;
    if (const auto blockers = FindSlotBlockers(observer)) LogInfo("{}", blockers->cause);
  }
  const auto created = replication.Finish();
  if (!created) return created.error().In("cannot create a slot");
  return Lsn::Parse(created->View(0, 1)).value_or(Lsn{});
}

Status CheckRoomForSlot(Connection& connection) {
  TM_ASSIGN(const Rows full, connection.Query(R"(
      SELECT name FROM (VALUES ('max_replication_slots', (SELECT count(*) FROM pg_replication_slots)),
                               ('max_wal_senders', (SELECT count(*) FROM pg_stat_replication))) used(name, count)
      WHERE count >= current_setting(name)::int)"));
  if (full.size() == 0) return {};
  return Error{fmt::format("{} leaves no room", full.View(0, 0))};
}

Status CopySlot(Connection& replication, const std::string& original, const std::string& name) {
  TM_TRY(replication.Execute(fmt::format("SELECT pg_copy_logical_replication_slot({}, {}, false)",
                                         QuoteText(original), QuoteText(name))));
  if (replication.server_version() < 170000) return {};
  return replication.Execute(fmt::format("ALTER_REPLICATION_SLOT {} (FAILOVER)", QuoteName(name)));
}

Result<bool> DropSlot(Connection& connection, const std::string& name, bool evict) {
  TM_CHECK(name.starts_with(kOwnPrefix));
  const Instant deadline = MonotonicNow() + (evict ? 10s : 1s);
  for (bool existed = false;; existed = true) {
    TM_ASSIGN(const auto slot, ReadSlot(connection, name));
    if (!slot) return existed;
    if (slot->active_pid == 0) {
      const Status dropped = connection.Execute("SELECT pg_drop_replication_slot($1)", {name});
      if (!dropped && connection.sqlstate() != "42704") return dropped.error();
      return true;
    }
    if (MonotonicNow() >= deadline) {
      return Error{
          fmt::format("the slot {} is in use by the server's process {}", name, slot->active_pid),
          "stop the feed that reads it", Retry::kWithBackoff};
    }
    if (evict) {
      TM_TRY(
          connection.Execute("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots "
                             "WHERE slot_name = $1",
                             {name}));
    }
    TM_TRY(Sleep(20ms, connection.stop()));
  }
}

Result<Timestamp> OldestCommitTime(Connection& connection, const std::string& slot,
                                   const std::string& publication) {
  TM_ASSIGN(const Timestamp now, connection.ServerTime());
  // The first message is a Begin, with its commit time in bytes 10 to 17.
  TM_ASSIGN(const Rows first, connection.Query(R"(
      SELECT ('x' || encode(substr(data, 10, 8), 'hex'))::bit(64)::int8
      FROM pg_logical_slot_peek_binary_changes($1, NULL, 1, 'proto_version', '1',
                                               'publication_names', $2)
      WHERE get_byte(data, 0) = ascii('B') LIMIT 1)",
                                               {slot, QuoteName(publication)}));
  if (first.size() == 0) return now;
  return std::clamp(Timestamp{UnixNanos(first.Int(0, 0)) - 1}, Timestamp{1}, now);
}

}  // namespace tidemark::pg
