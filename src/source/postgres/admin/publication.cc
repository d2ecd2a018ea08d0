#include "source/postgres/admin/publication.h"

#include <algorithm>
#include "base/log.h"
#include "base/text.h"
#include "base/wait.h"
#include "pg/query_batch.h"
#include "row/literal.h"
#include "source/postgres/catalog/sessions.h"

namespace tidemark::pg {
namespace {

constexpr const char* kBeginWithLockTimeout = "BEGIN; SET LOCAL lock_timeout = '3s'; ";

// Whether PostgreSQL refuses UPDATE and DELETE on the table c while it is published.
constexpr const char* kLacksIdentity = R"(CASE relreplident
    WHEN 'f' THEN EXISTS (SELECT FROM pg_attribute
                          WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
    ELSE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
      AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)) END)";

constexpr const char* kPublished =
    "SELECT prrelid FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid "
    "WHERE pubname = $1";

Result<std::vector<std::string>> FindUnsafe(Connection& connection, const std::string& name,
                                            const char* narrowing = "") {
  TM_ASSIGN(const Rows rows,
            connection.Query(fmt::format("SELECT array_agg(top::regclass::text) FROM ({}) unsafe",
                                         UnsafeAmong(std::string(kPublished) + narrowing)),
                             {name}));
  return rows.List(0, 0);
}

// Ends the open transaction as `outcome` says.
Status Conclude(Connection& connection, const Status& outcome) {
  if (outcome) return connection.Execute("COMMIT");
  if (!outcome.error().stopped()) (void)connection.Execute("ROLLBACK");
  return outcome;
}

// Begins a transaction, and locks `tables` as a change to a publication will. The tables are locked
// before the publication, as in a migration that the guard acts on, so the two cannot deadlock.
// CREATE INDEX CONCURRENTLY may come to wait for a session that waits for it. So this does not
// queue behind a user's lock, and looks again instead. Autovacuum, though, gives way only to a
// session that waits. So if no user is in the way, this waits for one table at a time, which can be
// no part of a deadlock.
Status BeginLocked(Connection& connection, const std::vector<std::string>& tables) {
  std::vector<std::string> literals;
  literals.reserve(tables.size());
  for (const std::string& table : tables) literals.push_back(QuoteText(table));
  TM_ASSIGN(const Rows lockable, connection.Query(fmt::format(R"(
    SELECT oid, oid::regclass FROM pg_class
    WHERE oid IN (SELECT to_regclass(name) FROM unnest(ARRAY[{}]) name)
      AND has_table_privilege(oid, 'UPDATE, DELETE, TRUNCATE'))",
                                                              Join(literals, ", "))));
  std::vector<Oid> oids;
  std::string at_once = "BEGIN; SET LOCAL lock_timeout = '1ms'; ";
  std::string in_turn;
  for (int row = 0; row < lockable.size(); ++row) {
    oids.push_back(lockable.Id(row, 0));
    const std::string lock =
        fmt::format("LOCK ONLY {} IN SHARE UPDATE EXCLUSIVE MODE; ", lockable.View(row, 1));
    at_once += lock;
    in_turn += kBeginWithLockTimeout + lock + "COMMIT; ";
  }
  at_once += "SET LOCAL lock_timeout = '3s'";
  const Instant deadline = MonotonicNow() + std::chrono::seconds(3);
  for (bool waits = false;;) {
    Status locked = connection.Execute(waits ? in_turn + at_once : at_once);
    if (locked || connection.sqlstate() != kLockTimeout || MonotonicNow() >= deadline)
      return locked;
    TM_TRY(connection.Execute("ROLLBACK"));
    for (waits = true;; waits = false) {
      TM_ASSIGN(const auto blockers, FindBlockers(connection, oids, LockNeed::kPublish));
      if (blockers.empty() || MonotonicNow() >= deadline) break;
      TM_TRY(Sleep(std::chrono::milliseconds(50), connection.stop()));
    }
  }
}

Status AlterPublication(Connection& connection, const std::string& name, std::string_view verb,
                        const std::vector<std::string>& tables) {
  return connection.Execute(fmt::format("ALTER PUBLICATION {} {} TABLE ONLY {}", QuoteName(name),
                                        verb, Join(tables, ", ONLY ")));
}

Status Unpublish(Connection& connection, const std::string& name,
                 const std::vector<std::string>& tables) {
  const Status locked = BeginLocked(connection, tables);
  return Conclude(connection, locked ? AlterPublication(connection, name, "DROP", tables) : locked);
}

// Another feed may have published some of the tables before they were locked.
Result<std::vector<std::string>> LockUnpublished(Connection& connection, const std::string& name,
                                                 const std::vector<std::string>& tables) {
  TM_TRY(BeginLocked(connection, tables));
  TM_ASSIGN(const Rows missing, connection.Query(fmt::format(R"(
      SELECT array_agg(name) FROM unnest($2::text[]) name
      WHERE (to_regclass(name)::oid IN ({})) IS NOT TRUE)",
                                                             kPublished),
                                                 {name, ArrayLiteral(tables)}));
  return missing.List(0, 0);
}

Status AddInTransaction(Connection& connection, const std::string& name,
                        const std::vector<std::string>& tables) {
  TM_ASSIGN(const auto missing, LockUnpublished(connection, name, tables));
  return missing.empty() ? Status() : AlterPublication(connection, name, "ADD", missing);
}

Status PublishInTransaction(Connection& connection, const std::string& name,
                            const std::vector<std::string>& tables) {
  TM_ASSIGN(const auto missing, LockUnpublished(connection, name, tables));
  if (missing.empty()) return {};
  std::vector<std::string> unsafe;
  QueryBatch batch(connection);
  batch.Add([&] { return AlterPublication(connection, name, "ADD", missing); });
  // Adding a table has locked it against any change of identity, so the answer holds until the
  // commit.
  batch.Add(unsafe, [&] {
    return FindUnsafe(connection, name, " AND pg_publication_rel.xmin = pg_current_xact_id()::xid");
  });
  TM_TRY(batch.Run());
  if (unsafe.empty()) return {};
  return Error{fmt::format("{} has just lost its replica identity", unsafe.front()),
               "give it a primary key", Retry::kWithBackoff};
}

}  // namespace

std::string UnsafeAmong(std::string_view candidates) {
  return fmt::format(R"(
      WITH RECURSIVE tree(top, member) AS (
          SELECT top, top FROM ({}) candidates(top)
        UNION ALL SELECT top, inhrelid FROM tree JOIN pg_partitioned_table ON partrelid = member
          JOIN pg_inherits ON inhparent = member)
      SELECT DISTINCT top FROM tree JOIN pg_class c ON c.oid = member
      WHERE CASE relkind WHEN 'p' THEN NOT EXISTS (
          SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary AND indimmediate)
        ELSE {} END)",
                     candidates, kLacksIdentity);
}

Result<std::optional<PublicationInfo>> ReadPublication(Connection& connection,
                                                       const std::string& name) {
  const char* const schemas =
      connection.server_version() < 150000
          ? "0"
          : "(SELECT sum(oid::int8) FROM pg_publication_namespace WHERE pnpubid = p.oid)";
  TM_ASSIGN(const Rows rows, connection.Query(fmt::format(R"(
      SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
             to_jsonb(p) ->> 'pubgencols' = 's', xmin, pubowner, {}
      FROM pg_publication p WHERE pubname = $1)",
                                                          schemas),
                                              {name}));
  if (rows.size() == 0) return std::optional<PublicationInfo>();
  return std::optional(PublicationInfo{rows.Bool(0, 0),
                                       rows.Bool(0, 1),
                                       rows.Bool(0, 2),
                                       {rows.Id(0, 3), rows.Id(0, 4)},
                                       rows.Int(0, 5)});
}

Result<std::map<Oid, Membership>> ReadMemberships(Connection& connection, const Access& access,
                                                  const std::vector<Oid>& leaves) {
  // The view pg_publication_tables would wait for the tables' locks.
  const bool since_15 = connection.server_version() >= 150000;
  const std::string sql = fmt::format(
      R"(
      SELECT leaf, coalesce(
          (SELECT r.oid FROM pg_publication p JOIN pg_publication_rel r ON prpubid = p.oid
             JOIN pg_class c ON c.oid = prrelid WHERE pubname = $4 AND NOT $3 AND prrelid = leaf AND {}),
          max(r.oid) FILTER (WHERE {}), min(id)),
        coalesce((array_agg(member ORDER BY height DESC) FILTER (WHERE pubviaroot AND id > 0 AND member <> leaf))[1],
                 CASE WHEN bool_or(member = leaf AND {}) THEN 0 ELSE leaf END)
      FROM pg_publication p CROSS JOIN unnest($2::oid[]) leaf CROSS JOIN
      LATERAL (SELECT leaf, 1 UNION SELECT relid::oid, height FROM pg_partition_ancestors(leaf)
               WITH ORDINALITY above(relid, height) WHERE $3) line(member, height)
      LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = member,
      LATERAL (SELECT CASE WHEN puballtables THEN p.oid ELSE coalesce({}, r.oid) END) entry(id)
      WHERE pubname = $1 GROUP BY leaf)",
      kLacksIdentity, since_15 ? "r.prattrs IS NOT NULL OR r.prqual IS NOT NULL" : "false",
      since_15 ? "r.prattrs IS NOT NULL" : "false",
      since_15 ? "(SELECT s.oid FROM pg_publication_namespace s JOIN pg_class c ON "
                 "relnamespace = pnnspid WHERE pnpubid = p.oid AND c.oid = member)"
               : "NULL");
  TM_ASSIGN(const Rows rows, connection.Query(sql, {access.publication, OidArray(leaves),
                                                    access.owns_publication ? "f" : "t",
                                                    InsertsPublicationOf(access.publication)}));
  std::map<Oid, Membership> memberships;
  for (int row = 0; row < rows.size(); ++row) {
    memberships[rows.Id(row, 0)] = {rows.Id(row, 1), rows.Id(row, 2)};
  }
  return memberships;
}

Result<std::string> ListPublications(Connection& connection, const Access& access) {
  const std::string second = InsertsPublicationOf(access.publication);
  if (!access.owns_publication) return QuoteName(access.publication);
  // A replication session takes no parameters.
  TM_ASSIGN(const Rows found,
            connection.Query("SELECT FROM pg_catalog.pg_publication WHERE pubname = " +
                             QuoteText(second)));
  return QuoteName(access.publication) + (found.size() == 0 ? "" : "," + QuoteName(second));
}

Status CreatePublication(Connection& connection, const std::string& name, bool with_inserts) {
  const bool has_generated = OwnPublicationHasGenerated(connection);
  std::string sql = fmt::format("CREATE PUBLICATION {}{};", QuoteName(name),
                                has_generated ? " WITH (publish_generated_columns = stored)" : "");
  if (with_inserts) {
    sql += fmt::format("CREATE PUBLICATION {} WITH (publish = 'insert, truncate'{})",
                       QuoteName(InsertsPublicationOf(name)),
                       has_generated ? ", publish_generated_columns = stored" : "");
  }
  return connection.Execute(sql);
}

Status PublishInserts(Connection& connection, const std::string& name,
                      std::vector<std::string>& tables) {
  TM_ASSIGN(const Rows found,
            connection.Query(fmt::format("SELECT array_agg(name) FROM unnest($1::text[]) name "
                                         "JOIN pg_class c ON c.oid = to_regclass(name) WHERE {}",
                                         kLacksIdentity),
                             {ArrayLiteral(tables)}));
  const std::vector<std::string> lacking = found.List(0, 0);
  if (lacking.empty()) return {};
  std::erase_if(tables,
                [&](const std::string& table) { return std::ranges::count(lacking, table) != 0; });
  const Status added =
      Conclude(connection, AddInTransaction(connection, InsertsPublicationOf(name), lacking));
  return added ? added : added.error().In("cannot publish the tables");
}

Status Publish(Connection& connection, const std::string& name,
               const std::vector<std::string>& tables) {
  const Status published = Conclude(connection, PublishInTransaction(connection, name, tables));
  if (published) return {};
  return published.error().In("cannot publish the tables");
}

Status PublishRoots(Connection& connection, const std::string& name,
                    const std::vector<Oid>& roots) {
  if (roots.empty()) return {};
  TM_ASSIGN(const Rows missing,
            connection.Query(fmt::format(R"(
      SELECT oid::regclass FROM pg_class WHERE oid = ANY ($2::oid[]) AND pg_has_role(relowner, 'USAGE')
        AND oid NOT IN ({}) AND oid NOT IN ({}))",
                                         kPublished, UnsafeAmong("SELECT unnest($2::oid[])")),
                             {name, OidArray(roots)}));
  for (int row = 0; row < missing.size();) {
    std::vector<std::string> tables;
    while (row < missing.size() && tables.size() < kTablesPerTransaction) {
      tables.push_back(missing.Text(row++, 0));
    }
    TM_TRY(Publish(connection, name, tables));
  }
  return {};
}

Result<bool> HasUnsafe(Connection& connection, const std::string& name) {
  TM_ASSIGN(const auto unsafe, FindUnsafe(connection, name));
  return !unsafe.empty();
}

Result<bool> UnpublishUnsafe(Connection& connection, const std::string& name) {
  TM_ASSIGN(const auto unsafe, FindUnsafe(connection, name));
  std::optional<Error> failure;
  for (const std::string& table : unsafe) {
    if (const Status done = Unpublish(connection, name, {table}); done) {
      LogWarning("{} lost its replica identity; unpublished it, so that updates work again", table);
    } else if (done.error().stopped()) {
      return done.error();
    } else if (!failure) {
      failure = done.error().In(fmt::format(
          "{} has lost its replica identity, and its updates fail until it is unpublished", table));
      failure->remedy = "tidemark guard unpublishes such a table at once";
    }
  }
  if (failure) return *failure;
  return !unsafe.empty();
}

Result<std::vector<PublishedTable>> FindOtherTables(Connection& connection, const std::string& name,
                                                    const std::vector<Oid>& kept) {
  TM_ASSIGN(const Rows others,
            connection.Query(R"(
      SELECT prrelid::regclass, line, pubname
      FROM (SELECT prrelid, pubname FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
            WHERE pubname IN ($1, $3) AND prrelid NOT IN (SELECT unnest($2::oid[])) OFFSET 0) others,
        LATERAL (SELECT prrelid || ARRAY(SELECT relid::oid FROM pg_partition_ancestors(prrelid))) up(line)
      WHERE NOT line && $2::oid[])",
                             {name, OidArray(kept), InsertsPublicationOf(name)}));
  std::vector<PublishedTable> tables(others.size());
  for (int row = 0; row < others.size(); ++row) {
    tables[row].publication = others.Text(row, 2);
    tables[row].sql_name = others.Text(row, 0);
    for (const std::string& oid : others.List(row, 1))
      tables[row].line.push_back(ParseNumber<Oid>(oid).value_or(0));
  }
  return tables;
}

Status UnpublishTable(Connection& connection, const PublishedTable& table) {
  const auto drop = [&]() -> Status {
    TM_TRY(BeginLocked(connection, {table.sql_name}));
    TM_ASSIGN(const Rows locked, connection.Query("SELECT $1::regclass::oid", {table.sql_name}));
    if (locked.Id(0, 0) != table.line.front())
      return Error{table.sql_name + " has just been renamed", "", Retry::kWithBackoff};
    return AlterPublication(connection, table.publication, "DROP", {table.sql_name});
  };
  return Conclude(connection, drop());
}

Result<bool> DropPublication(Connection& connection, const std::string& name) {
  TM_CHECK(name.starts_with(kOwnPrefix));
  TM_ASSIGN(const auto existing, ReadPublication(connection, name));
  if (!existing) return false;
  if (!name.ends_with(InsertsPublicationOf("")))
    TM_TRY(DropPublication(connection, InsertsPublicationOf(name)));
  // Unpublish the tables in batches. The last batch is left to DROP PUBLICATION, which waits for no
  // table's lock.
  while (true) {
    TM_ASSIGN(const Rows surplus,
              connection.Query(fmt::format("SELECT array_agg(prrelid::regclass::text) "
                                           "FROM ({0} OFFSET {1} LIMIT {1}) surplus",
                                           kPublished, kTablesPerTransaction),
                               {name}));
    if (surplus.IsNull(0, 0)) break;
    TM_TRY(Unpublish(connection, name, surplus.List(0, 0)));
  }
  TM_TRY(Conclude(connection,
                  connection.Execute(fmt::format("{}DROP PUBLICATION IF EXISTS {}",
                                                 kBeginWithLockTimeout, QuoteName(name)))));
  return true;
}

Result<std::optional<std::string>> FindOtherWriter(Connection& connection, const std::string& name,
                                                   const std::string& output) {
  TM_ASSIGN(const Rows rivals, connection.Query(R"(
      SELECT pubname FROM pg_publication p
      JOIN pg_description ON objoid = p.oid AND classoid = 'pg_publication'::regclass
      WHERE starts_with(pubname, $1) AND pubname <> $2 AND $3 = ANY (string_to_array(description, ' ')))",
                                                {std::string(kOwnPrefix), name, output}));
  return rivals.size() == 0 ? std::nullopt : std::optional(rivals.Text(0, 0));
}

Status NoteOutputs(Connection& connection, const std::string& name,
                   const std::vector<std::string>& outputs) {
  const std::string output = Join(outputs, " ");
  TM_ASSIGN(const Rows stale, connection.Query(R"(
      SELECT FROM pg_publication p
      LEFT JOIN pg_description ON objoid = p.oid AND classoid = 'pg_publication'::regclass
      WHERE pubname = $1 AND coalesce(description, '') <> $2 AND pg_has_role(pubowner, 'USAGE'))",
                                               {name, output}));
  if (stale.size() == 0) return {};
  return connection.Execute(
      fmt::format("COMMENT ON PUBLICATION {} IS {}", QuoteName(name), QuoteText(output)));
}

Error Unfollowable(const std::string& cause) {
  return {cause + ", which a feed cannot follow",
          "the changes before that are delivered; end the feed with tidemark drop or CANCEL "
          "JOB, clear the consumers' copy, and create it again",
          Retry::kNever};
}

Status HoldTailPublication(Connection& connection, const std::string& name) {
  return connection.Execute(
      fmt::format("SELECT pg_advisory_lock(hashtextextended({}, 0))", QuoteText(name)));
}

Result<std::vector<std::string>> DropOrphanPublications(Connection& connection) {
  TM_ASSIGN(const Rows candidates,
            connection.Query("SELECT array_agg(pubname) FROM pg_publication "
                             "WHERE pubname ~ $1 AND pg_has_role(pubowner, 'USAGE')",
                             {fmt::format("^{}[0-9a-f]{{16}}(_[0-9]+)?$", kTailPrefix)}));
  std::vector<std::string> dropped;
  for (const std::string& name : candidates.List(0, 0)) {
    // A name is never used twice, so a lock that is free now stays free.
    TM_ASSIGN(
        const Rows free,
        connection.Query("SELECT pg_try_advisory_xact_lock(hashtextextended($1, 0))", {name}));
    if (!free.Bool(0, 0)) continue;
    TM_ASSIGN(const bool existed, DropPublication(connection, name));
    if (existed) dropped.push_back(name);
  }
  return dropped;
}

}  // namespace tidemark::pg
