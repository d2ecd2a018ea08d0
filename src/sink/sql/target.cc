#include "sink/sql/target.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "row/literal.h"

namespace tidemark::target {
namespace {

// With lock_timeout, a long wait for a lock becomes an error that the log shows. With the
// keepalives, the server soon notices a feed that has vanished with its transaction open.
Status Configure(pg::Connection& connection, std::vector<std::string> settings) {
  TM_ASSIGN(const pg::Rows own, connection.Query("SELECT reset_val = 'off' FROM pg_settings "
                                                 "WHERE name = 'synchronous_commit'"));
  settings.insert(
      settings.begin(),
      {"search_path TO DEFAULT", "lock_timeout = '10s'", "array_nulls = on", "xmloption = content",
       "tcp_keepalives_idle = 15", "tcp_keepalives_interval = 5", "tcp_keepalives_count = 3",
       own.Bool(0, 0) ? "synchronous_commit = local" : "synchronous_commit TO DEFAULT"});
  return connection.Set(settings);
}

Error Loop(const std::string& table) {
  return {fmt::format("the feed watches {}, so it would read back what it writes", table),
          "send it to another database, or leave that table out"};
}

}  // namespace

std::string LibpqUri(const Uri& uri) {
  constexpr std::array<std::string_view, 3> kOwn{"mode", "existing_rows", "schema"};
  // What looks like a variable here is a client's text, and must not name a file.
  return absl::StrReplaceAll("postgres" + uri.TextWithout(kOwn).substr(uri.scheme.size()),
                             {{"${", "%24{"}});
}

Result<pg::Connection> Connect(const Uri& uri, const std::stop_token& stop,
                               const std::vector<std::string>& settings) {
  const std::string text = LibpqUri(uri);
  // libpq reads a password up to its @, while the rest of Tidemark starts the parameters at the
  // first question mark. Refuse a URI that the two would read differently.
  const std::string_view authority =
      std::string_view(text).substr(0, text.find('/', text.find("//") + 2));
  const bool is_ambiguous = authority.find('@', authority.find('?')) != std::string_view::npos;
  if (is_ambiguous || !pg::CheckSourceSyntax(text)) {
    return Error{"the sink is not a valid PostgreSQL URI",
                 "write postgres://user:password@host:5432/database, with mode and libpq's "
                 "parameters; in the password, write @ as %40, / as %2F, ? as %3F and % as %25"};
  }
  auto connection = pg::Connection::Open(text, pg::Connection::Mode::kEither, stop);
  if (!connection) {
    Error error = AtTarget(connection.error());
    if (!error.is_permanent() && !uri.Find("aws_iam") && connection.error().sqlstate.empty())
      error.remedy = "check the sink's URI, and the server's pg_hba.conf";
    return error;
  }
  if (connection->is_tidemark()) return connection;
  if (const Status set = Configure(*connection, settings); !set) return AtTarget(set.error());
  return connection;
}

Status TakeOver(pg::Connection& connection, const std::string& feed_id) {
  if (connection.is_tidemark()) return {};
  TM_TRY(connection.MarkSession(feed_id));
  return connection.TerminateMarked(feed_id);
}

Error AtTarget(Error error) {
  if (error.sqlstate == pg::kNoPrivilege) error.remedy = "grant that right to the sink's role";
  return error.In("the sink's database");
}

Status CheckNotWatched(pg::Connection& connection, const SourceSchema& source,
                       const std::vector<std::string>& tables) {
  TM_ASSIGN(const std::string instance, connection.Instance());
  if (instance != source.instance) return {};
  TM_ASSIGN(const pg::Rows here, connection.Query("SELECT current_database(), current_schema()"));
  if (source.would_watch &&
      source.would_watch({here.Text(0, 0), here.Text(0, 1), tables.front()})) {
    return Loop(tables.front());
  }
  std::vector<pg::Oid> watched;
  for (const TableVersion& table : source.tables) {
    watched.push_back(table.table_id);
    if (connection.is_tidemark() && std::ranges::count(tables, table.path.name) != 0) {
      return Loop(table.path.name);
    }
  }
  if (connection.is_tidemark()) return {};
  TM_ASSIGN(const pg::Rows found, connection.Query(R"(
      SELECT name FROM unnest($1::text[]) name, to_regclass(name) t
      WHERE ARRAY(SELECT t UNION SELECT pg_partition_ancestors(t)
                  UNION SELECT relid FROM pg_partition_tree(t))::oid[] && $2::oid[] LIMIT 1)",
                                                   {ArrayLiteral(tables), pg::OidArray(watched)}));
  return found.size() > 0 ? Loop(found.Text(0, 0)) : Status();
}

Status CheckNotSource(pg::Connection& connection, const SourceSchema& source) {
  TM_ASSIGN(const std::string instance, connection.Instance());
  return instance == source.instance ? Loop("this database") : Status();
}

bool IsRowError(const pg::Connection& connection) {
  const std::string_view code = connection.sqlstate();
  return code.starts_with("22") || code.starts_with("23") || code.starts_with("54") ||
         code == "428C9";  // An identity column.
}

}  // namespace tidemark::target
