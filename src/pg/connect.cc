// Opening a Connection.

#include <fmt/core.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/text.h"
#include "base/wait.h"
#include "pg/connection.h"

namespace tidemark::pg {
namespace {

using ConnectionOptions = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;
using Keywords = std::vector<std::pair<const char*, std::string>>;

// The settings of every session. lc_monetary is left as the database has it, since under another
// value money would print as other amounts. With row_security off, a scan fails where a policy
// would hide rows.
constexpr std::array kSessionSettings{"search_path = pg_catalog",
                                      "DateStyle = ISO",
                                      "TimeZone = UTC",
                                      "IntervalStyle = postgres",
                                      "bytea_output = hex",
                                      "extra_float_digits = 3",
                                      "quote_all_identifiers = off",
                                      "standard_conforming_strings = on",
                                      "row_security = off",
                                      "statement_timeout = 0",
                                      "lock_timeout = 0",
                                      "idle_in_transaction_session_timeout = 0",
                                      "idle_session_timeout = 0",
                                      "client_min_messages = warning",
                                      "jit = off",
                                      "max_parallel_workers_per_gather = 0",
                                      "synchronous_commit = local"};

std::string OptionOf(PGconn* handle, std::string_view keyword) {
  const ConnectionOptions options(PQconninfo(handle), PQconninfoFree);
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (option->keyword == keyword && option->val != nullptr) return option->val;
  }
  return "";
}

PGconn* StartConnecting(const Keywords& keywords) {
  std::vector<const char*> names;
  std::vector<const char*> values;
  for (const auto& [name, value] : keywords) {
    names.push_back(name);
    values.push_back(value.c_str());
  }
  names.push_back(nullptr);
  values.push_back(nullptr);
  PGconn* handle = PQconnectStartParams(names.data(), values.data(), 1);
  if (handle == nullptr) throw std::bad_alloc();
  PQsetNoticeReceiver(handle, [](void*, const PGresult*) {}, nullptr);
  PQsetErrorVerbosity(handle, PQERRORS_VERBOSE);
  return handle;
}

// Before a login, libpq gives the server's SQLSTATE only inside a verbose message, which also has
// lines that name the server's source code. Every such error is retried: a password may be about to
// rotate.
Error CannotConnect(std::string_view message) {
  Error error{"", "check SOURCE, the password, and the server's pg_hba.conf", Retry::kWithBackoff};
  for (const std::string_view line : Split(message, '\n')) {
    if (line.starts_with("LOCATION:")) continue;
    const size_t code = std::min(line.find(":  "), line.size()) + 3;
    const bool has_code = code + 7 <= line.size() && line.substr(code + 5, 2) == ": ";
    error.cause += has_code ? fmt::format("{}{} ", line.substr(0, code), line.substr(code + 7))
                            : fmt::format("{} ", line);
    if (!has_code || line.substr(code, 5) != kTooManyConnections) continue;
    error.remedy = "close some connections, or raise max_connections or the CONNECTION LIMIT";
    error.sqlstate = kTooManyConnections;
  }
  error.cause = "cannot connect to PostgreSQL: " + OneLine(error.cause);
  return error;
}

// Returns false if a host has kept silent for connect_timeout. libpq does not enforce that timeout
// for a caller that polls.
Result<bool> AwaitConnected(PGconn* handle, const std::stop_token& stop) {
  const int seconds = ParseNumber<int>(OptionOf(handle, "connect_timeout")).value_or(5);
  const Duration timeout = seconds > 0 ? std::chrono::seconds(seconds) : kForever;
  for (auto step = PGRES_POLLING_WRITING; PQstatus(handle) != CONNECTION_BAD;
       step = PQconnectPoll(handle)) {
    if (step == PGRES_POLLING_OK) return true;
    const short wanted = step == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    TM_ASSIGN(const bool ready, WaitForFd(PQsocket(handle), wanted, timeout, stop));
    if (!ready) return false;
  }
  return CannotConnect(PQerrorMessage(handle));
}

// Narrows `keywords` to the hosts after the one that `handle` is trying. False if there are none.
bool SkipHost(PGconn* handle, Keywords& keywords) {
  const std::string host_list = OptionOf(handle, "host");
  const std::string port_list = OptionOf(handle, "port");
  const auto hosts = Split(host_list, ',');
  const auto ports = Split(port_list, ',');
  size_t next = 1;
  while (next < hosts.size() && (hosts[next - 1] != PQhost(handle) ||
                                 (ports.size() == hosts.size() && !ports[next - 1].empty() &&
                                  ports[next - 1] != PQport(handle)))) {
    ++next;
  }
  if (next >= hosts.size()) return false;
  for (const char* name : {"host", "hostaddr", "port"}) {
    const std::string list = OptionOf(handle, name);
    const auto items = Split(list, ',');
    if (items.size() != hosts.size()) continue;
    const std::string rest = Join({items.begin() + next, items.end()}, ",");
    keywords.emplace_back(name, rest.empty() && name == std::string_view("port") ? "5432" : rest);
  }
  return true;
}

}  // namespace

Result<Connection> Connection::Open(const std::string& source, Mode mode,
                                    const std::stop_token& stop) {
  TM_ASSIGN(const Login login, Login::For(source, stop));
  // The address overrides the keywords before "dbname", and those after "dbname" override it.
  Keywords keywords{{"fallback_application_name", "tidemark"},
                    {"keepalives_idle", "15"},
                    {"keepalives_interval", "5"},
                    {"tcp_user_timeout", "60000"},
                    {"dbname", login.address},
                    {"client_encoding", "UTF8"}};
  if (!login.token.empty()) {
    // The token is sent as it is, so by default only to a server that has proved its name.
    keywords.emplace(keywords.begin(), "sslmode", "verify-full");
    keywords.emplace_back("password", login.token);
  }
  // Send "replication" only where it is needed: PgBouncer refuses the keyword, whatever its value.
  if (mode == Mode::kReplication ||
      ParseConnectionString(source).value_or(ConnectionSettings()).contains("replication")) {
    keywords.emplace_back("replication", mode == Mode::kReplication ? "database" : "false");
  }
  Connection connection(nullptr, stop);
  for (bool connected = false; !connected;) {
    connection.handle_.reset(StartConnecting(keywords));
    Result<bool> answered = AwaitConnected(connection.get(), stop);
    if (!answered && !login.token.empty() && answered.error().sqlstate.empty()) {
      answered.error().remedy =
          "give RDS's certificates as sslrootcert=FILE, grant rds_iam to the user, and allow "
          "rds-db:connect in AWS";
    }
    TM_ASSIGN(connected, std::move(answered));
    if (!connected && !SkipHost(connection.get(), keywords)) {
      return CannotConnect("it did not answer in time");
    }
    if (connected) connection.ReadServerFacts();
    if (connected && connection.is_standby() && connection.has_other_hosts() &&
        OptionOf(connection.get(), "target_session_attrs") == "any") {
      keywords.emplace_back("target_session_attrs", "primary");
      connected = false;
    }
  }
  if (connection.server_version() < 140000) {
    return Error{fmt::format("this is PostgreSQL {}, and Tidemark needs 14 or later",
                             PQparameterStatus(connection.get(), "server_version")),
                 "upgrade the server"};
  }
  PQsetErrorVerbosity(connection.get(), PQERRORS_DEFAULT);
  PQsetnonblocking(connection.get(), 1);
  if (connection.is_tidemark()) {
    if (mode == Mode::kEither) return connection;
    return Error{"SOURCE is a Tidemark server, which runs its own feeds",
                 "send it CREATE CHANGEFEED with psql, or watch it with tidemark tail"};
  }
  TM_TRY(connection.Configure(mode));
  return connection;
}

Status Connection::Configure(Mode mode) {
  // A pooler makes up the process id that it gives its clients.
  TM_ASSIGN(const Rows backend, Query("SELECT pg_catalog.pg_backend_pid()"));
  is_pooled_ = backend.Int(0, 0) != PQbackendPID(get());
  if (is_pooled_ && mode == Mode::kReplication) {
    TM_TRY(Execute("IDENTIFY_SYSTEM"));  // Only a session that is ours alone can answer this.
    is_pooled_ = false;
  }
  std::vector<std::string> settings(kSessionSettings.begin(), kSessionSettings.end());
  const std::string of_new = is_pooled_ ? "" : "default_";
  settings.push_back(of_new + "transaction_isolation = 'read committed'");
  if (!is_standby()) settings.push_back(of_new + "transaction_read_only = off");
  if (server_version() >= 170000) settings.emplace_back("transaction_timeout = 0");
  // Take a SQL_ASCII server's bytes as they are. If asked for UTF-8, the server fails at the first
  // invalid byte, and does not say in which row.
  const char* encoding = PQparameterStatus(get(), "server_encoding");
  if (encoding != nullptr && std::string_view(encoding) == "SQL_ASCII") {
    settings.emplace_back("client_encoding = SQL_ASCII");
  }
  return Set(settings);
}

void Connection::ReadServerFacts() {
  const char* standby = PQparameterStatus(get(), "in_hot_standby");
  const std::string hosts = OptionOf(get(), "host") + OptionOf(get(), "hostaddr");
  server_ = {PQserverVersion(get()), standby != nullptr && std::string_view(standby) == "on",
             hosts.find(',') != std::string::npos, server_.round_trip};
}

}  // namespace tidemark::pg
