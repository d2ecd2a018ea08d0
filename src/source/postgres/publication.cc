#include "source/postgres/publication.h"

#include "base/log.h"
#include "base/text.h"
#include "source/postgres/config.h"

namespace tidemark::pg {
namespace {

constexpr const char* kBeginImpatient = "BEGIN; SET LOCAL lock_timeout = '3s'; ";
constexpr const char* kTailLock = "hashtextextended($1, 0)";

// The published tables on which PostgreSQL refuses UPDATE and DELETE.
Result<std::vector<std::string>> FindUnsafe(Connection& connection, const std::string& name) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT array_agg(c.oid::regclass::text)
      FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
      JOIN pg_class c ON c.oid = prrelid
      WHERE pubname = $1 AND CASE relreplident
        WHEN 'f' THEN EXISTS (SELECT FROM pg_attribute
                              WHERE attrelid = c.oid AND attgenerated = 'v' AND NOT attisdropped)
        ELSE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indimmediate AND indisvalid
          AND (relreplident = 'd' AND indisprimary OR relreplident = 'i' AND indisreplident)) END)",
                                              {name}));
  return rows.List(0, 0);
}

// Ends the open transaction as `outcome` says.
Status Conclude(Connection& connection, const Status& outcome) {
  if (outcome) return connection.Execute("COMMIT");
  if (!outcome.error().stopped()) (void)connection.Execute("ROLLBACK");
  return outcome;
}

Status Unpublish(Connection& connection, const std::string& name, const std::string& table) {
  return Conclude(connection,
                  connection.Execute(fmt::format("{}ALTER PUBLICATION {} DROP TABLE ONLY {}",
                                                 kBeginImpatient, QuoteName(name), table)));
}

Status PublishInTransaction(Connection& connection, const std::string& name,
                            const std::vector<std::string>& tables) {
  TM_TRY(connection.Execute(fmt::format("{}ALTER PUBLICATION {} ADD TABLE ONLY {}", kBeginImpatient,
                                        QuoteName(name), Join(tables, ", ONLY "))));
  // Adding a table has locked it against any change of identity, so this holds until the commit.
  TM_ASSIGN(const auto unsafe, FindUnsafe(connection, name));
  if (unsafe.empty()) return {};
  return Error{fmt::format("{} has just lost its replica identity", unsafe.front()),
               "give it a primary key", Retry::kWithBackoff};
}

}  // namespace

Result<std::optional<PublicationInfo>> ReadPublication(Connection& connection,
                                                       const std::string& name) {
  TM_ASSIGN(const Rows rows, connection.Query(R"(
      SELECT pubinsert AND pubupdate AND pubdelete AND pubtruncate, pubviaroot,
             to_jsonb(p) ->> 'pubgencols' = 's', xmin, pubowner
      FROM pg_publication p WHERE pubname = $1)",
                                              {name}));
  if (rows.size() == 0) return std::optional<PublicationInfo>();
  return std::optional(PublicationInfo{
      rows.Bool(0, 0), rows.Bool(0, 1), rows.Bool(0, 2), {rows.Id(0, 3), rows.Id(0, 4)}});
}

Result<std::map<Oid, Membership>> ReadMemberships(Connection& connection, const std::string& name,
                                                  const std::vector<Oid>& leaves) {
  // The view pg_publication_tables would wait for the tables' locks.
  const bool since_15 = connection.server_version() >= 150000;
  const std::string sql = fmt::format(
      R"(
      SELECT leaf, min(CASE WHEN puballtables THEN p.oid ELSE coalesce({}, r.oid) END), bool_or({})
      FROM pg_publication p CROSS JOIN unnest($2::oid[]) leaf CROSS JOIN
      LATERAL (SELECT leaf UNION SELECT relid::oid FROM pg_partition_ancestors(leaf)) line(member)
      LEFT JOIN pg_publication_rel r ON prpubid = p.oid AND prrelid = member
      WHERE pubname = $1 GROUP BY leaf)",
      since_15 ? "(SELECT s.oid FROM pg_publication_namespace s JOIN pg_class c ON "
                 "relnamespace = pnnspid WHERE pnpubid = p.oid AND c.oid = member)"
               : "NULL",
      since_15 ? "r.prqual IS NOT NULL OR r.prattrs IS NOT NULL" : "false");
  TM_ASSIGN(const Rows rows, connection.Query(sql, {name, OidArray(leaves)}));
  std::map<Oid, Membership> memberships;
  for (int row = 0; row < rows.size(); ++row) {
    memberships[rows.Id(row, 0)] = {rows.Id(row, 1), rows.Bool(row, 2)};
  }
  return memberships;
}

Status CreatePublication(Connection& connection, const std::string& name) {
  return connection.Execute(fmt::format(
      "CREATE PUBLICATION {}{}", QuoteName(name),
      OwnPublicationHasGenerated(connection) ? " WITH (publish_generated_columns = stored)" : ""));
}

Status Publish(Connection& connection, const std::string& name,
               const std::vector<std::string>& tables) {
  const Status published = Conclude(connection, PublishInTransaction(connection, name, tables));
  if (!published) return published.error().In("cannot publish the tables");
  return {};
}

Result<bool> UnpublishUnsafe(Connection& connection, const std::string& name) {
  TM_ASSIGN(const auto unsafe, FindUnsafe(connection, name));
  for (const std::string& table : unsafe) {
    TM_TRY(Unpublish(connection, name, table));
    LogWarning("{} lost its replica identity; unpublished it, so that updates work again", table);
  }
  return !unsafe.empty();
}

Status UnpublishOthers(Connection& connection, const std::string& name,
                       const std::vector<Oid>& leaves) {
  TM_ASSIGN(const Rows others, connection.Query(R"(
      SELECT prrelid::regclass FROM pg_publication p JOIN pg_publication_rel ON prpubid = p.oid
      WHERE pubname = $1 AND prrelid <> ALL ($2::oid[]))",
                                                {name, OidArray(leaves)}));
  for (int row = 0; row < others.size(); ++row)
    TM_TRY(Unpublish(connection, name, others.Text(row, 0)));
  return {};
}

Result<bool> DropPublication(Connection& connection, const std::string& name) {
  TM_CHECK(name.starts_with(kOwnPrefix));
  TM_ASSIGN(const auto existing, ReadPublication(connection, name));
  if (!existing) return false;
  TM_TRY(Conclude(connection, connection.Execute(fmt::format("{}DROP PUBLICATION IF EXISTS {}",
                                                             kBeginImpatient, QuoteName(name)))));
  return true;
}

Error Unfollowable(const std::string& cause) {
  return {cause + ", which a feed cannot follow",
          "the changes before that are delivered; end the feed with tidemark drop or CANCEL "
          "JOB, clear the consumers' copy, and create it again",
          Retry::kNever};
}

Status HoldTailPublication(Connection& connection, const std::string& name) {
  return connection.Execute(fmt::format("SELECT pg_advisory_lock({})", kTailLock), {name});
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
        connection.Query(fmt::format("SELECT pg_try_advisory_xact_lock({})", kTailLock), {name}));
    if (!free.Bool(0, 0)) continue;
    TM_ASSIGN(const bool existed, DropPublication(connection, name));
    if (existed) dropped.push_back(name);
  }
  return dropped;
}

}  // namespace tidemark::pg
