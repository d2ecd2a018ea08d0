#include "source/postgres/capture/gap.h"

#include <fmt/format.h>

#include <algorithm>

#include "pg/query_batch.h"
#include "source/postgres/admin/slot.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/capture/replication.h"
#include "source/postgres/stream/pgoutput.h"

namespace tidemark::pg {
namespace {

// Whether the checkpoint's transaction needs no search: there is none, or the slot is confirmed
// exactly to it. A slot, and a standby's copy of one, is never ahead of the log that it was read
// from.
Result<bool> IsConfirmedToCheckpoint(Connection& catalog, const Access& access,
                                     const Position& checkpoint) {
  TM_ASSIGN(const auto slot, ReadSlot(catalog, access.slot));
  return checkpoint.commit_nanos == 0 || (slot && slot->confirmed == checkpoint.lsn);
}

// Whether the log has the checkpoint's transaction, and the next one if some of its rows have been
// sent. Reads from where the slot stands, without moving the slot.
Result<bool> HasCommits(Connection& catalog, const Access& access, const Position& checkpoint) {
  TM_ASSIGN(Connection replication, OpenReplication(access, catalog));
  Confirmation none;
  TM_ASSIGN(const auto stream, ReplicationStream::Start(std::move(replication), access, {}, none));
  // Write a heartbeat, so that some transaction ends the search.
  TM_ASSIGN(const Rows written, catalog.Query("SELECT pg_logical_emit_message(true, $1, $2::text)",
                                              {std::string(kHeartbeatPrefix), access.slot}));
  const Lsn end = std::min(std::max(checkpoint.lsn, checkpoint.sent.commit),
                           Lsn::Parse(written.View(0, 0)).value_or(Lsn{}));
  // Read the slot again: until this stream held it, a reader that was just killed could still move
  // it.
  TM_ASSIGN(bool has_last, IsConfirmedToCheckpoint(catalog, access, checkpoint));
  const bool is_half_sent = checkpoint.sent.count > 0;
  PgoutputDecoder decoder;
  for (int64_t commit_nanos = 0; !has_last || is_half_sent;) {
    TM_ASSIGN(const auto bytes, stream->Next());
    if (!bytes) {
      TM_TRY(stream->Await(std::chrono::milliseconds(500)));
      continue;
    }
    TM_ASSIGN(const PgoutputMessage message, decoder.Decode(*bytes));
    if (const auto* begin = std::get_if<Begin>(&message)) {
      if (begin->commit_lsn >= end) return has_last && begin->commit_lsn == checkpoint.sent.commit;
      commit_nanos = begin->commit_nanos;
      stream->NoteCommitTime(commit_nanos);
    } else if (const auto* commit = std::get_if<Commit>(&message)) {
      if (commit->end_lsn == checkpoint.lsn) has_last = commit_nanos == checkpoint.commit_nanos;
    }
  }
  return true;
}

}  // namespace

Result<std::string> ReadIdentity(Connection& connection) {
  TM_ASSIGN(const Rows identity, connection.Query(R"(
      SELECT format('database %s of PostgreSQL system %s', oid, system_identifier)
      FROM pg_database, pg_control_system() WHERE datname = current_database())"));
  return identity.Text(0, 0);
}

Status RefuseStandby(const Connection& connection) {
  if (!connection.is_standby()) return {};
  return Error{"SOURCE is a standby", "promote it, or name the primary in SOURCE too",
               Retry::kWithBackoff};
}

Result<Connection> OpenReplication(const Access& access, Connection& catalog) {
  auto opened = access.Open(Connection::Mode::kReplication, catalog.stop());
  if (!opened && !opened.error().stopped() && catalog.is_pooled()) {
    return Error{
        "SOURCE is a connection pooler, and passes on no replication: " + opened.error().cause,
        "give the address of PostgreSQL itself", opened.error().retry};
  }
  TM_ASSIGN(Connection replication, std::move(opened));
  TM_ASSIGN(const std::string reached, replication.Instance());
  TM_ASSIGN(const std::string wanted, catalog.Instance());
  if (reached == wanted) return replication;
  return Error{"two connections to SOURCE have reached different servers",
               "unless this is a failover, connect without a load balancer", Retry::kWithBackoff};
}

Result<std::optional<std::string>> FindGapInSlot(Connection& catalog, const std::string& slot,
                                                 Lsn checkpoint) {
  std::optional<SlotInfo> found;
  Rows log;
  QueryBatch batch(catalog);
  batch.Add(found, [&] { return ReadSlot(catalog, slot); });
  batch.Query(log, "SELECT pg_current_wal_insert_lsn() < $1", {checkpoint.ToString()});
  TM_TRY(batch.Run());
  if (!found) return fmt::format("the slot {} no longer exists", slot);
  if (found->lost) {
    return fmt::format(
        "the slot {} is lost, as by max_slot_wal_keep_size or idle_replication_slot_timeout", slot);
  }
  if (found->confirmed > checkpoint) {
    return fmt::format("the slot {} is at {}, ahead of the checkpoint at {}", slot,
                       found->confirmed.ToString(), checkpoint.ToString());
  }
  if (!log.Bool(0, 0)) return std::nullopt;
  return fmt::format("the server's log ends before the checkpoint at {}, as after a restore",
                     checkpoint.ToString());
}

std::string OtherHistoryAt(Lsn checkpoint) {
  return fmt::format(
      "the server's log does not have the transaction that the checkpoint ends with at {}, as "
      "after a restore, or the promotion of a standby that was behind",
      checkpoint.ToString());
}

Result<std::optional<std::string>> FindGap(Connection& catalog, const Access& access,
                                           const Position& checkpoint) {
  std::optional<std::string> gap;
  bool is_settled = false;
  QueryBatch batch(catalog);
  batch.Add(gap, [&] { return FindGapInSlot(catalog, access.slot, checkpoint.lsn); });
  batch.Add(is_settled, [&] { return IsConfirmedToCheckpoint(catalog, access, checkpoint); });
  TM_TRY(batch.Run());
  if (gap) return gap;
  if (is_settled && checkpoint.sent.count == 0) return std::nullopt;
  TM_ASSIGN(const bool has_commits, HasCommits(catalog, access, checkpoint));
  TM_TRY(AwaitSlotFree(catalog, access.slot));
  if (has_commits) return std::nullopt;
  return OtherHistoryAt(checkpoint.lsn);
}

}  // namespace tidemark::pg
