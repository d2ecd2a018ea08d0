#include "source/postgres/catalog/sessions.h"

#include <algorithm>

#include "base/text.h"

namespace tidemark::pg {

Result<Snapshot> ReadSnapshot(Connection& connection, const std::string& before) {
  TM_ASSIGN(const Rows rows, connection.Query(before + "SELECT pg_catalog.pg_current_snapshot()"));
  // The text is "xmin:xmax:xip,xip", with ids of 64 bits. The stream has their lower halves.
  const auto parts = Split(rows.View(0, 0), ':');
  if (parts.size() != 3) return Error{"cannot read the server's snapshot", "", Retry::kWithBackoff};
  const auto lower_half = [](std::string_view id) {
    return static_cast<uint32_t>(ParseNumber<uint64_t>(id).value_or(0));
  };
  Snapshot snapshot{lower_half(parts[1])};
  for (const std::string_view id : Split(parts[2], ',')) snapshot.open.push_back(lower_half(id));
  std::ranges::sort(snapshot.open);
  return snapshot;
}

// A transaction keeps its locks until after it has become visible.
Result<std::vector<Writer>> FindWriters(Connection& connection, const std::vector<Oid>& relations) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
    WITH held AS MATERIALIZED (SELECT * FROM pg_locks WHERE granted)
    SELECT r.relation, x.transactionid, x.pid,
           (SELECT state = 'idle in transaction' FROM pg_stat_get_activity(coalesce(x.pid, 0)))
    FROM held x JOIN held r USING (virtualtransaction)
    WHERE x.locktype = 'transactionid' AND x.mode = 'ExclusiveLock'
      AND r.mode = 'RowExclusiveLock' AND r.relation = ANY ($1::oid[])
      AND r.database = (SELECT oid FROM pg_database WHERE datname = current_database()))",
                                              {OidArray(relations)}));
  std::vector<Writer> writers;
  writers.reserve(rows.size());
  for (int row = 0; row < rows.size(); ++row)
    writers.push_back({rows.Id(row, 0), rows.Id(row, 1), rows.Int(row, 2), rows.Bool(row, 3)});
  return writers;
}

Result<int64_t> FindSession(Connection& connection, uint32_t xid) {
  TM_ASSIGN(const Rows rows,
            connection.Query("SELECT max(pid) FROM pg_locks WHERE transactionid = $1::xid AND "
                             "mode = 'ExclusiveLock' AND granted",
                             {std::to_string(xid)}));
  return rows.Int(0, 0);
}

// A session that only waits for its lock is in the way too, and whoever it waits for is named.
// Autovacuum has no user.
Result<std::map<Oid, int64_t>> FindBlockers(Connection& connection,
                                            const std::vector<Oid>& relations, LockNeed need) {
  if (relations.empty()) return std::map<Oid, int64_t>();
  TM_ASSIGN(const Rows rows,
            connection.Query(R"(
    SELECT DISTINCT ON (relation) relation,
           CASE WHEN granted THEN pid ELSE coalesce((pg_blocking_pids(pid))[1], pid) END
    FROM pg_locks l
    WHERE relation = ANY ($1::oid[]) AND mode = ANY ($2::text[])
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND (pid IS NULL OR pid <> pg_backend_pid() AND
           (SELECT usesysid IS NOT NULL FROM pg_stat_get_activity(l.pid)))
    ORDER BY relation, granted DESC)",
                             {OidArray(relations),
                              need == LockNeed::kRead
                                  ? "{AccessExclusiveLock}"
                                  : "{ShareUpdateExclusiveLock,ShareLock,ShareRowExclusiveLock,"
                                    "ExclusiveLock,AccessExclusiveLock}"}));
  std::map<Oid, int64_t> blockers;
  for (int row = 0; row < rows.size(); ++row) blockers[rows.Id(row, 0)] = rows.Int(row, 1);
  return blockers;
}

}  // namespace tidemark::pg
