#include "source/postgres/admin/rights.h"

#include <fmt/format.h>

#include <cstdint>

#include "pg/query_batch.h"

namespace tidemark::pg {
namespace {

// The functions and catalogs that a feed uses, including the functions behind the system views.
constexpr const char* kScanFunctions =
    "pg_backend_pid,pg_get_expr,pg_blocking_pids,pg_control_system,pg_export_snapshot,pg_has_role,"
    "pg_is_in_recovery,pg_lock_status,pg_partition_ancestors,pg_postmaster_start_time,"
    "pg_relation_filenode,pg_relation_size,pg_get_replication_slots,pg_size_pretty,"
    "pg_current_wal_lsn,pg_advisory_lock_shared,pg_advisory_unlock_shared";
constexpr const char* kStreamFunctions =
    ",pg_advisory_lock,pg_try_advisory_xact_lock,pg_current_wal_flush_lsn,"
    "pg_current_snapshot,pg_current_xact_id,pg_current_wal_insert_lsn,pg_drop_replication_slot,"
    "pg_logical_emit_message,pg_logical_slot_peek_binary_changes,pg_show_all_settings,"
    "pg_stat_get_activity,pg_stat_get_wal_senders,pg_terminate_backend";
constexpr const char* kScanCatalogs =
    "pg_attribute,pg_class,pg_collation,pg_constraint,pg_database,pg_depend,pg_enum,pg_extension,"
    "pg_index,pg_inherits,pg_language,pg_locks,pg_namespace,pg_opclass,pg_partitioned_table,"
    "pg_proc,pg_range,pg_replication_slots,pg_roles,pg_type";
constexpr const char* kStreamCatalogs =
    ",pg_amop,pg_description,pg_operator,pg_publication,pg_publication_namespace,"
    "pg_publication_rel,pg_settings,pg_stat_replication";

// A streaming feed has a connection each for the catalog, the heartbeat, the stream and a scan.
constexpr int64_t kStreamConnections = 4;
constexpr int64_t kScanConnections = 2;

}  // namespace

Result<std::vector<Error>> FindMissingRights(Connection& connection, const std::string& role,
                                             bool streams) {
  const int64_t needed = streams ? kStreamConnections : kScanConnections;
  Rows missing;
  Result<Rows> limits = Rows();
  QueryBatch batch(connection);
  batch.Query(missing, R"(
      SELECT 'call ' || proname, 'EXECUTE ON FUNCTION ' || string_agg(oid::regprocedure::text, ', ')
      FROM pg_proc WHERE proname = ANY ($1::name[]) AND pronamespace = 'pg_catalog'::regnamespace
        AND NOT has_function_privilege(oid, 'EXECUTE')
        AND NOT 'bytea'::regtype = ANY (proargtypes)
      GROUP BY proname
      UNION ALL SELECT 'read ' || relname, 'SELECT ON ' || relname
      FROM pg_class WHERE relname = ANY ($2::name[]) AND relnamespace = 'pg_catalog'::regnamespace
        AND NOT has_table_privilege(oid, 'SELECT'))",
              {fmt::format("{{{}{}}}", kScanFunctions, streams ? kStreamFunctions : ""),
               fmt::format("{{{}{}}}", kScanCatalogs, streams ? kStreamCatalogs : "")});
  batch.Add([&] {
    limits = connection.Query(R"(
      SELECT what, connections FROM pg_roles, pg_database, LATERAL (
        VALUES (format('ROLE %I', rolname), rolconnlimit),
               (format('DATABASE %I', datname), datconnlimit)) limits(what, connections)
      WHERE rolname = session_user AND NOT rolsuper AND datname = current_database()
        AND connections BETWEEN 0 AND $1::int - 1)",
                              {std::to_string(needed)});
    return limits || !limits.error().stopped() ? Status() : limits.error();
  });
  TM_TRY(batch.Run());
  std::vector<Error> problems;
  problems.reserve(missing.size());
  for (int row = 0; row < missing.size(); ++row) {
    problems.push_back({fmt::format("{} may not {}", role, missing.View(row, 0)),
                        fmt::format("GRANT {} TO {};", missing.View(row, 1), role)});
  }
  if (!problems.empty()) return problems;

  // The limits cannot be read without some of those rights.
  if (!limits) return limits.error();
  for (int row = 0; row < limits->size(); ++row) {
    problems.push_back({fmt::format("{} has a limit of {} connections, and the feed needs {}",
                                    limits->View(row, 0), limits->View(row, 1), needed),
                        fmt::format("ALTER {} CONNECTION LIMIT 20;", limits->View(row, 0))});
  }
  return problems;
}

}  // namespace tidemark::pg
