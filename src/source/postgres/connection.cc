#include "source/postgres/connection.h"

#include <fmt/core.h>
#include <libpq-fe.h>
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/wait.h"
#include "row/literal.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;
using ConnectionOptions = std::unique_ptr<PQconninfoOption, decltype(&PQconninfoFree)>;

// lc_monetary stays the database's own: under another, money would print as other amounts. With
// row_security off, a scan fails where a policy would hide rows.
constexpr const char* kSessionSettings =
    "SET search_path = pg_catalog; SET DateStyle = ISO; SET TimeZone = UTC;"
    "SET IntervalStyle = postgres; SET bytea_output = hex; SET extra_float_digits = 3;"
    "SET client_encoding = UTF8; SET quote_all_identifiers = off; SET row_security = off;"
    "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0;"
    "SET idle_session_timeout = 0; SET default_transaction_read_only = off;"
    "SET default_transaction_isolation = 'read committed'; SET client_min_messages = warning;"
    "SET jit = off; SET max_parallel_workers_per_gather = 0; SET synchronous_commit = local";

Duration ConnectTimeout(PGconn* handle) {
  const ConnectionOptions options(PQconninfo(handle), PQconninfoFree);
  for (const PQconninfoOption* option = options.get(); option->keyword != nullptr; ++option) {
    if (std::string_view(option->keyword) == "connect_timeout" && option->val != nullptr) {
      const int seconds = ParseNumber<int>(option->val).value_or(0);
      return seconds > 0 ? Duration(std::chrono::seconds(seconds)) : 24h;
    }
  }
  return 5s;
}

// By the SQLSTATE's class: connection, rollback, resources, operator, system.
bool IsPassing(std::string_view sqlstate) {
  constexpr std::array<std::string_view, 7> kPrefixes{"08", "40",    "53",   "57",
                                                      "58", "55P03", "55006"};
  return sqlstate.empty() || std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
           return sqlstate.starts_with(prefix);
         });
}

std::string RemedyFor(std::string_view sqlstate) {
  if (sqlstate == "42501") return "grant that right to the feed's role; tidemark check lists all";
  if (sqlstate == "55P03") return "end the transaction that holds the lock, or try again later";
  if (sqlstate == "22021") return "the database holds text that is not valid UTF-8; correct it";
  return IsPassing(sqlstate) ? "" : "see the server's log";
}

std::vector<const char*> Pointers(const std::vector<std::string>& texts) {
  std::vector<const char*> pointers;
  pointers.reserve(texts.size());
  for (const std::string& text : texts) pointers.push_back(text.c_str());
  return pointers;
}

int SendWithParameters(PGconn* handle, const std::string& sql,
                       const std::vector<std::string>& parameters) {
  return PQsendQueryParams(handle, sql.c_str(), static_cast<int>(parameters.size()), nullptr,
                           Pointers(parameters).data(), nullptr, nullptr, 0);
}

}  // namespace

Rows::Rows(pg_result* result) : result_(result, PQclear) {}

int Rows::size() const { return PQntuples(get()); }

bool Rows::IsNull(int row, int column) const { return PQgetisnull(get(), row, column) != 0; }

std::string_view Rows::View(int row, int column) const {
  return {PQgetvalue(get(), row, column), static_cast<size_t>(PQgetlength(get(), row, column))};
}

int64_t Rows::Int(int row, int column) const {
  return ParseNumber<int64_t>(View(row, column)).value_or(0);
}

std::vector<std::string> Rows::List(int row, int column) const {
  std::vector<std::string> list;
  Bytes scratch;
  ArrayReader reader(View(row, column), ',', scratch);
  if (reader.Next() != ArrayReader::Token::kOpen) return list;
  while (reader.Next() == ArrayReader::Token::kElement) list.emplace_back(reader.element().text);
  return list;
}

Connection::Connection(pg_conn* handle, std::stop_token stop)
    : handle_(handle, PQfinish), stop_(std::move(stop)) {}

Result<Connection> Connection::Open(const std::string& source, Mode mode, std::stop_token stop) {
  // The source overrules what stands before it, and is overruled by what follows.
  const std::array keywords{"fallback_application_name",
                            "keepalives_idle",
                            "keepalives_interval",
                            "tcp_user_timeout",
                            "dbname",
                            "replication",
                            static_cast<const char*>(nullptr)};
  const std::array values{"tidemark",
                          "15",
                          "5",
                          "60000",
                          source.c_str(),
                          mode == Mode::kReplication ? "database" : "false",
                          static_cast<const char*>(nullptr)};
  Connection connection(PQconnectStartParams(keywords.data(), values.data(), 1), std::move(stop));
  TM_CHECK(connection.get() != nullptr);
  PQsetNoticeReceiver(connection.get(), [](void*, const PGresult*) {}, nullptr);
  TM_TRY(connection.AwaitConnected());
  if (connection.server_version() < 140000) {
    return Error{fmt::format("this is PostgreSQL {}, and Tidemark needs 14 or later",
                             PQparameterStatus(connection.get(), "server_version")),
                 "upgrade the server"};
  }
  PQsetnonblocking(connection.get(), 1);
  TM_TRY(connection.Execute(kSessionSettings));
  if (connection.server_version() >= 170000) {
    TM_TRY(connection.Execute("SET transaction_timeout = 0"));
  }
  return connection;
}

Status Connection::AwaitConnected() {
  const Duration timeout = ConnectTimeout(get());
  bool timed_out = false;
  for (auto step = PGRES_POLLING_WRITING; PQstatus(get()) != CONNECTION_BAD;
       step = PQconnectPoll(get())) {
    if (step == PGRES_POLLING_OK) return {};
    const short wanted = step == PGRES_POLLING_READING ? POLLIN : POLLOUT;
    TM_ASSIGN(const bool ready, WaitForFd(PQsocket(get()), wanted, timeout, stop_));
    if (!ready) {
      timed_out = true;
      shutdown(PQsocket(get()), SHUT_RDWR);  // libpq then tries the next host, if there is one.
    }
  }
  // libpq gives no SQLSTATE here, so a wrong password cannot be told from a server that restarts.
  return Error{
      fmt::format("cannot connect to PostgreSQL: {}",
                  timed_out ? "it did not answer in time" : OneLine(PQerrorMessage(get()))),
      "check SOURCE, the password, and the server's pg_hba.conf", Retry::kWithBackoff};
}

int Connection::server_version() const { return PQserverVersion(get()); }

Result<Rows> Connection::Query(const std::string& sql, const std::vector<std::string>& parameters) {
  TM_TRY(Send(sql, parameters));
  return Finish();
}

Status Connection::Execute(const std::string& sql, const std::vector<std::string>& parameters) {
  TM_TRY(Query(sql, parameters));
  return {};
}

Status Connection::Send(const std::string& sql, const std::vector<std::string>& parameters) {
  sqlstate_.clear();
  const int sent = parameters.empty() ? PQsendQuery(get(), sql.c_str())
                                      : SendWithParameters(get(), sql, parameters);
  if (sent == 0) return Lost();
  return FlushOutput();
}

Status Connection::FlushOutput() {
  while (const int unsent = PQflush(get())) {
    if (unsent < 0) return Lost();
    TM_TRY(WaitForFd(PQsocket(get()), POLLIN | POLLOUT, 1s, stop_));
    if (PQconsumeInput(get()) == 0) return Lost();
  }
  return {};
}

Status Connection::Receive(Duration timeout) {
  TM_TRY(WaitForFd(PQsocket(get()), POLLIN, timeout, stop_));
  if (PQconsumeInput(get()) == 0) return Lost();
  return {};
}

Result<bool> Connection::HasResultWithin(Duration timeout) {
  const Instant deadline = MonotonicNow() + timeout;
  while (PQisBusy(get()) != 0) {
    if (MonotonicNow() >= deadline) return false;
    // In short waits, since TLS may hold bytes that the socket no longer shows.
    TM_TRY(Receive(100ms));
  }
  return true;
}

Result<Rows> Connection::NextResult() {
  for (bool ready = false; !ready;) {
    TM_ASSIGN(ready, HasResultWithin(1h));
  }
  return Rows(PQgetResult(get()));
}

Result<Rows> Connection::Finish() {
  Result<Rows> outcome = Rows();
  while (true) {
    auto result = NextResult();
    if (!result) return outcome ? result.error() : outcome.error();
    if (result->get() == nullptr) return outcome;
    const ExecStatusType status = PQresultStatus(result->get());
    if (status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH) return result;
    if (!outcome) continue;
    outcome = status == PGRES_FATAL_ERROR ? Result<Rows>(ErrorOf(*result)) : std::move(result);
  }
}

Status Connection::Pipeline(const std::vector<Statement>& statements,
                            const std::function<Status(const Rows&)>& take) {
  if (PQenterPipelineMode(get()) == 0) return Lost();
  for (const Statement& statement : statements) {
    if (SendWithParameters(get(), statement.sql, statement.parameters) == 0) return Lost();
  }
  if (PQpipelineSync(get()) == 0) return Lost();
  TM_TRY(FlushOutput());
  for (size_t taken = 0; taken < statements.size(); ++taken) {
    TM_ASSIGN(const Rows rows, Finish());
    TM_TRY(take(rows));
  }
  TM_TRY(NextResult());  // The sync.
  if (PQexitPipelineMode(get()) == 0) return Lost();
  return {};
}

Result<Timestamp> Connection::ServerTime() {
  TM_ASSIGN(const Rows now, Query("SELECT (extract(epoch FROM clock_timestamp()) * 1e9)::int8"));
  return Timestamp{now.Int(0, 0)};
}

Error Connection::Lost() const {
  const std::string_view message = PQerrorMessage(get());
  return {fmt::format("lost the connection to PostgreSQL: {}",
                      OneLine(message.substr(0, message.find('\n')))),
          "", Retry::kWithBackoff};
}

Error Connection::ErrorOf(const Rows& result) {
  const auto field = [&](int code) {
    const char* text = PQresultErrorField(result.get(), code);
    return std::string(text == nullptr ? "" : text);
  };
  sqlstate_ = field(PG_DIAG_SQLSTATE);
  if (sqlstate_.empty()) return Lost();
  const std::string detail = field(PG_DIAG_MESSAGE_DETAIL);
  const std::string hint = field(PG_DIAG_MESSAGE_HINT);
  return {fmt::format("PostgreSQL says: {}{}{} (SQLSTATE {})", field(PG_DIAG_MESSAGE_PRIMARY),
                      detail.empty() ? "" : ": ", OneLine(detail), sqlstate_),
          hint.empty() ? RemedyFor(sqlstate_) : hint,
          IsPassing(sqlstate_) ? Retry::kWithBackoff : Retry::kAfterRemedy};
}

Status CheckSourceSyntax(const std::string& source) {
  const size_t scheme_end = source.find("://");
  const bool is_uri = scheme_end != std::string::npos && source.find('=') > scheme_end;
  if (!is_uri && source.find_first_of("=@") == std::string::npos) return {};  // A database's name.
  // libpq would take the rest of a password that holds @ or / for a host or a database, and print
  // it.
  const std::string_view rest = is_uri ? std::string_view(source).substr(scheme_end + 3) : "";
  const std::string_view location = rest.substr(0, rest.find('?'));
  const size_t at = location.rfind('@');
  const bool misread = at != std::string_view::npos && location.find_first_of("@/") < at;
  if (misread ||
      ConnectionOptions(PQconninfoParse(source.c_str(), nullptr), PQconninfoFree) == nullptr) {
    return Error{"SOURCE is not a valid PostgreSQL URI or connection string",
                 "write postgres://user:password@host:5432/database or 'host=... dbname=...'; in "
                 "a URI's password, write @ as %40, / as %2F and % as %25, or set PGPASSWORD"};
  }
  return {};
}

std::string QuoteName(std::string_view name) { return Enclose(name, '"'); }

std::string QuoteText(std::string_view text) {
  std::string quoted = "E";
  for (const char c : Enclose(text, '\'')) quoted.append(c == '\\' ? 2 : 1, c);
  return quoted;
}

std::string OidArray(const std::vector<Oid>& oids) {
  std::string array;
  for (const Oid oid : oids) array += fmt::format("{}{}", array.empty() ? "" : ",", oid);
  return "{" + array + "}";
}

}  // namespace tidemark::pg
