#include "source/postgres/admin/guard.h"

#include <fmt/format.h>

#include "source/postgres/access.h"
#include "source/postgres/admin/publication.h"

namespace tidemark::pg {
namespace {

// Without CASCADE, so that nothing of anyone else's is dropped.
constexpr const char* kDropGuard = R"(
  SET LOCAL lock_timeout = '10s';
  DROP EVENT TRIGGER IF EXISTS tidemark_guard;
  DROP FUNCTION IF EXISTS tidemark_guard.unpublish();
  DROP SCHEMA IF EXISTS tidemark_guard;)";

// DDL that takes an identity away has locked the table against writers or other DDL, so only those
// tables are looked at, with the partitioned tables above them. Every error becomes a warning.
constexpr const char* kCreateGuard = R"(
  CREATE SCHEMA tidemark_guard;
  CREATE FUNCTION tidemark_guard.unpublish() RETURNS event_trigger LANGUAGE plpgsql SECURITY DEFINER
  SET search_path = pg_catalog, pg_temp SET lock_timeout = '5s' SET jit = off AS $guard$
  DECLARE
    entry record;
  BEGIN
    IF TG_TAG = 'ALTER PUBLICATION' THEN RETURN; END IF;
    FOR entry IN
      SELECT pubname, prrelid::regclass AS relation
      FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
      WHERE starts_with(pubname, '{}') AND pubupdate AND prrelid IN ({})
      ORDER BY pubname, prrelid
    LOOP
      BEGIN
        EXECUTE format('ALTER PUBLICATION %I DROP TABLE ONLY %s', entry.pubname, entry.relation);
        RAISE NOTICE '% has no replica identity, so it has left the publication %',
          entry.relation, entry.pubname USING HINT = 'Its feed scans it again once it has one.';
      EXCEPTION WHEN OTHERS THEN
        RAISE WARNING 'tidemark_guard cannot unpublish %: %', entry.relation, SQLERRM;
      END;
    END LOOP;
  EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'tidemark_guard has failed: %', SQLERRM;
  END $guard$;
  REVOKE ALL ON FUNCTION tidemark_guard.unpublish() FROM PUBLIC;
  CREATE EVENT TRIGGER tidemark_guard ON ddl_command_end EXECUTE FUNCTION tidemark_guard.unpublish();
  ALTER EVENT TRIGGER tidemark_guard ENABLE ALWAYS;
  COMMENT ON EVENT TRIGGER tidemark_guard IS
    'Keeps tables writable that lose their key under a feed. tidemark guard --remove drops it.';)";

constexpr const char* kPublishedAndLocked = R"(
      SELECT prrelid FROM pg_publication_rel WHERE prrelid IN (
        SELECT above.relid FROM pg_locks,
          LATERAL (SELECT relation UNION SELECT relid::oid FROM pg_partition_ancestors(relation)) above(relid)
        WHERE pid = pg_backend_pid() AND locktype = 'relation'
          AND mode NOT IN ('AccessShareLock', 'RowShareLock', 'RowExclusiveLock')))";

Status AsSuperuser(Connection& connection, const std::string& sql) {
  Status done = connection.Execute("BEGIN;" + sql + "COMMIT");
  if (!done && connection.sqlstate() == kNoPrivilege)
    done.error().remedy = "name a superuser in SOURCE, for this command alone";
  return done;
}

}  // namespace

Status InstallGuard(const std::string& source, const std::stop_token& stop) {
  TM_ASSIGN(Connection connection, ConnectToSource(source, stop));
  const std::string create =
      fmt::format(kCreateGuard, kOwnPrefix, UnsafeAmong(kPublishedAndLocked));
  return AsSuperuser(connection, kDropGuard + create).map_error([](const Error& error) {
    return error.In("cannot install the guard");
  });
}

Result<bool> RemoveGuard(const std::string& source, const std::stop_token& stop) {
  TM_ASSIGN(Connection connection, ConnectToSource(source, stop));
  TM_ASSIGN(const Rows found,
            connection.Query("SELECT FROM pg_namespace WHERE nspname = 'tidemark_guard'"));
  if (found.size() == 0) return false;
  const Status dropped = AsSuperuser(connection, kDropGuard);
  if (!dropped) return dropped.error().In("cannot remove the guard");
  return true;
}

Result<std::optional<Error>> SuggestGuard(Connection& connection) {
  const auto found = connection.Query(
      "SELECT FROM pg_event_trigger WHERE evtname = "
      "'tidemark_guard' AND evtenabled IN ('A', 'O')");
  // A feed does not need the right to read that catalog.
  if (!found && connection.sqlstate() != kNoPrivilege) return found.error();
  if (!found || found->size() > 0) return std::nullopt;
  return std::optional(
      Error{"if a migration takes a watched table's key away, its updates fail until Tidemark "
            "unpublishes it",
            "as a superuser, run tidemark guard SOURCE, which does that in the same transaction"});
}

}  // namespace tidemark::pg
