#include "pg/connection.h"

#include <absl/strings/str_replace.h>
#include <fmt/format.h>
#include <libpq-fe.h>
#include <poll.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "base/utf8.h"
#include "base/wait.h"
#include "pg/pool.h"
#include "pg/query_batch.h"
#include "row/literal.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// Whether a retry can help. That holds for the SQLSTATE classes of connections, rollbacks,
// resources, operators and the system. It also holds for a lock, a slot in use, and a write to a
// server that is not, or no longer, the primary.
bool IsTransient(std::string_view sqlstate) {
  constexpr std::array<std::string_view, 8> kPrefixes{"08", "40",    "53",    "57",
                                                      "58", "55P03", "55006", "25006"};
  return sqlstate.empty() || std::ranges::any_of(kPrefixes, [&](std::string_view prefix) {
           return sqlstate.starts_with(prefix);
         });
}

std::string RemedyFor(std::string_view sqlstate) {
  if (sqlstate == kNoPrivilege)
    return "grant that right to the feed's role; tidemark check lists all";
  if (sqlstate == kLockTimeout)
    return "end the transaction that holds the lock, or try again later";
  return IsTransient(sqlstate) ? "" : "see the server's log";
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

std::string Rows::Text(int row, int column) const { return AsUtf8(View(row, column)); }

int64_t Rows::Int(int row, int column) const {
  return ParseNumber<int64_t>(View(row, column)).value_or(0);
}

std::vector<std::string> Rows::List(int row, int column) const {
  std::vector<std::string> list;
  Bytes scratch;
  ArrayReader reader(View(row, column), ',', scratch);
  if (reader.Next() != ArrayReader::Token::kOpen) return list;
  while (reader.Next() == ArrayReader::Token::kElement)
    list.push_back(AsUtf8(reader.element().text));
  return list;
}

Connection::Connection(pg_conn* handle, std::stop_token stop)
    : handle_(handle, PQfinish), stop_(std::move(stop)) {}

void Connection::TakeSession(Connection& other) {
  handle_ = std::move(other.handle_);
  is_pooled_ = other.is_pooled_;
  local_settings_ = other.local_settings_;
  local_mark_ = other.local_mark_;
  server_ = other.server_;
  // A standby may have been promoted since the session began.
  if (server_.is_standby) ReadServerFacts();
}

bool Connection::is_tidemark() const {
  return PQparameterStatus(get(), "tidemark_version") != nullptr;
}

bool Connection::is_in_transaction() const {
  return get() != nullptr && PQtransactionStatus(get()) != PQTRANS_IDLE;
}

Status Connection::Set(const std::vector<std::string>& settings) {
  std::string sql;
  for (const std::string& setting : settings) {
    sql += fmt::format("SET {}{}; ", is_pooled_ ? "LOCAL " : "", setting);
  }
  TM_TRY(Execute(is_pooled_ ? sql + "SELECT" : sql));
  if (is_pooled_) local_settings_ += sql;
  return {};
}

Status Connection::BorrowSession() {
  if (pool_ != nullptr && get() == nullptr) TM_TRY(pool_->Lend(*this, Instant::max()));
  return {};
}

// A session that has broken is kept, so that no later statement runs outside its transaction.
void Connection::ReturnIdleSession() {
  if (pool_ != nullptr && !is_in_transaction()) pool_->TakeBack(*this);
}

Result<Rows> Connection::Query(const std::string& sql, const std::vector<std::string>& parameters) {
  if (batch_ != nullptr) return batch_->Ask({sql, parameters});
  sqlstate_.clear();
  TM_TRY(BorrowSession());
  Result<Rows> rows = QueryInSession(sql, parameters);
  ReturnIdleSession();
  return rows;
}

Result<Rows> Connection::QueryInSession(const std::string& sql,
                                        const std::vector<std::string>& parameters) {
  if (!needs_settings()) return Exchange(sql, parameters);
  if (parameters.empty()) {
    TM_ASSIGN(Rows rows, Exchange(local_settings_ + sql, {}));
    // Mark the session only if the transaction stays open, since no other can block anyone.
    if (!local_mark_.empty() && PQtransactionStatus(get()) == PQTRANS_INTRANS) {
      TM_TRY(Exchange(local_mark_, {}));
    }
    return rows;
  }
  TM_TRY(Exchange("BEGIN; " + local_settings_, {}));
  Result<Rows> rows = Exchange(sql, parameters);
  if (rows) {
    TM_TRY(Exchange("COMMIT", {}));
  } else if (PQtransactionStatus(get()) == PQTRANS_INERROR) {
    const std::string sqlstate = sqlstate_;
    TM_TRY(Exchange("ROLLBACK", {}));
    sqlstate_ = sqlstate;
  }
  return rows;
}

Result<Rows> Connection::Exchange(const std::string& sql,
                                  const std::vector<std::string>& parameters) {
  sqlstate_.clear();
  const Instant start = MonotonicNow();
  TM_TRY(Queued(parameters.empty() ? PQsendQuery(get(), sql.c_str())
                                   : SendWithParameters(get(), sql, parameters)));
  TM_TRY(FlushOutput());
  Result<Rows> rows = Finish();
  const Duration took = MonotonicNow() - start;
  if (server_.round_trip == 0s || took < server_.round_trip) server_.round_trip = took;
  travel_time_ += server_.round_trip;
  return rows;
}

Status Connection::Execute(const std::string& sql, const std::vector<std::string>& parameters) {
  TM_TRY(Query(sql, parameters));
  return {};
}

Status Connection::Send(const std::string& sql) {
  sqlstate_.clear();
  TM_TRY(Queued(PQsendQuery(get(), (needs_settings() ? local_settings_ + sql : sql).c_str())));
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
    // Wait in short steps, since TLS may hold bytes that the socket no longer shows.
    TM_TRY(Receive(100ms));
  }
  return true;
}

Result<Rows> Connection::NextResult() {
  TM_TRY(HasResultWithin(kForever));
  return Rows(PQgetResult(get()));
}

Result<Rows> Connection::Finish() {
  Result<Rows> outcome = Rows();
  while (true) {
    auto result = NextResult();
    if (!result) return outcome ? result.error() : outcome.error();
    if (result->get() == nullptr) return outcome;
    const ExecStatusType status = PQresultStatus(result->get());
    if (status == PGRES_COPY_IN || status == PGRES_COPY_OUT || status == PGRES_COPY_BOTH)
      return result;
    if (!outcome) continue;
    outcome = status == PGRES_FATAL_ERROR ? Result<Rows>(ErrorOf(*result)) : std::move(result);
  }
}

Result<Rows> Connection::Next() {
  TM_ASSIGN(Rows result, NextResult());
  if (result.get() == nullptr) return Lost();
  if (PQresultStatus(result.get()) != PGRES_FATAL_ERROR) return result;
  const Error error = ErrorOf(result);
  const Result<Rows> rest = Finish();
  return !rest && rest.error().stopped() ? rest.error() : error;
}

bool Connection::is_busy() const { return PQtransactionStatus(get()) == PQTRANS_ACTIVE; }

Status Connection::Pipeline(const std::vector<Statement>& statements, const std::string& prelude,
                            const std::function<bool(const Rows&)>& take) {
  TM_TRY(BeginPipeline());
  for (const Statement& statement : statements) {
    if (!prelude.empty()) TM_TRY(Queue(prelude.c_str()));
    TM_TRY(Queue(statement));
  }
  size_t count = 0;
  bool wants_more = true;
  return EndPipeline([&](const Rows& result) {
    const bool is_prelude = !prelude.empty() && count++ % 2 == 0;
    if (wants_more && !is_prelude) wants_more = take(result);
  });
}

Status Connection::PutCopy(std::string_view data) {
  while (!data.empty()) {
    const std::string_view part = data.substr(0, 64 * kKiB);
    if (PQputCopyData(get(), part.data(), static_cast<int>(part.size())) != 1) return Lost();
    TM_TRY(FlushOutput());
    data.remove_prefix(part.size());
  }
  return {};
}

Status Connection::EndCopy() {
  if (PQputCopyEnd(get(), nullptr) != 1) return Lost();
  TM_TRY(FlushOutput());
  TM_TRY(Finish());
  return {};
}

Status Connection::BeginPipeline() {
  sqlstate_.clear();
  return Queued(PQenterPipelineMode(get()));
}

Status Connection::Queue(const char* sql) { return Queued(SendWithParameters(get(), sql, {})); }

Status Connection::Queue(const Statement& statement) {
  return Queued(SendWithParameters(get(), statement.sql, statement.parameters));
}

Status Connection::QueuePrepare(const std::string& name, const std::string& sql) {
  return Queued(PQsendPrepare(get(), name.c_str(), sql.c_str(), 0, nullptr));
}

Status Connection::QueuePrepared(const char* name, const std::vector<const char*>& parameters) {
  return Queued(PQsendQueryPrepared(get(), name, static_cast<int>(parameters.size()),
                                    parameters.data(), nullptr, nullptr, 0));
}

Status Connection::EndPipeline(const std::function<void(const Rows&)>& on_rows) {
  TM_TRY(Queued(PQpipelineSync(get())));
  TM_TRY(FlushOutput());
  Status outcome = ReadToSync(on_rows);
  if (!outcome && sqlstate_.empty()) return outcome;
  TM_TRY(Queued(PQexitPipelineMode(get())));
  return outcome;
}

// If the sync is not reached, the error has no SQLSTATE.
Status Connection::ReadToSync(const std::function<void(const Rows&)>& on_rows) {
  Status outcome;
  while (true) {
    const Result<Rows> result = NextResult();
    if (!result || PQstatus(get()) == CONNECTION_BAD) {
      sqlstate_.clear();
      return result ? Lost() : result.error();
    }
    if (result->get() == nullptr) continue;  // Between two statements.
    const ExecStatusType status = PQresultStatus(result->get());
    if (status == PGRES_PIPELINE_SYNC) return outcome;
    if (status == PGRES_FATAL_ERROR && outcome) outcome = ErrorOf(*result);
    if (status == PGRES_TUPLES_OK && on_rows) on_rows(*result);
  }
}

Result<Timestamp> Connection::ServerTime() {
  TM_ASSIGN(const Rows now, Query("SELECT (extract(epoch FROM clock_timestamp()) * 1e9)::int8"));
  return Timestamp{now.Int(0, 0)};
}

Status Connection::MarkSession(const std::string& name) {
  // A replication connection takes no parameters.
  const std::string mark =
      fmt::format("SELECT pg_catalog.pg_advisory_{}lock_shared(pg_catalog.hashtextextended({}, 0))",
                  is_pooled_ ? "xact_" : "", QuoteText(name));
  if (is_pooled_) local_mark_ = mark;
  return Execute(mark);
}

Status Connection::TerminateMarked(const std::string& name) {
  return Execute(R"(
      SELECT pg_terminate_backend(pid, 3000) FROM pg_locks
      WHERE locktype = 'advisory' AND pid <> pg_backend_pid() AND objsubid = 1
        AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
        AND (classid::int8 << 32 | objid::int8) = hashtextextended($1, 0))",
                 {name});
}

Result<std::string> Connection::Instance() {
  if (is_tidemark()) return std::string(kStoreInstance);
  TM_ASSIGN(const Rows rows, Query(R"(
      SELECT concat(oid, ' ', extract(epoch FROM pg_postmaster_start_time()))
      FROM pg_database WHERE datname = current_database())"));
  return rows.Text(0, 0);
}

Result<std::string> Connection::MoneySample() {
  if (is_tidemark()) return std::string();
  TM_ASSIGN(const Rows sample, Query("SELECT 1.25::pg_catalog.money"));
  return sample.Text(0, 0);
}

bool Connection::cannot_send_value() const {
  return sqlstate_ == "22021" || sqlstate_ == "22P05" || sqlstate_ == "54000" ||
         sqlstate_ == "XX000" || sqlstate_ == "XX001";
}

Error Connection::Lost() const {
  const std::string_view message = PQerrorMessage(get());
  return {fmt::format("lost the connection to {}: {}", is_tidemark() ? "Tidemark" : "PostgreSQL",
                      OneLine(message.substr(0, message.find('\n')))),
          "", Retry::kWithBackoff};
}

Error Connection::ErrorOf(const Rows& result) {
  const auto field = [&](int code) {
    const char* text = PQresultErrorField(result.get(), code);
    return AsUtf8(text == nullptr ? "" : text);
  };
  sqlstate_ = field(PG_DIAG_SQLSTATE);
  if (sqlstate_.empty()) return Lost();
  // A server that is out of transaction ids reports 54000, the code for a value that is too large.
  // Treat that as a lack of resources.
  if (sqlstate_ == "54000" && field(PG_DIAG_SOURCE_FUNCTION).starts_with("GetNew")) {
    sqlstate_ = "53000";
  }
  culprit_ = {sqlstate_,
              field(PG_DIAG_SCHEMA_NAME),
              field(PG_DIAG_TABLE_NAME),
              field(PG_DIAG_COLUMN_NAME),
              field(PG_DIAG_DATATYPE_NAME),
              field(PG_DIAG_CONSTRAINT_NAME)};
  const std::string detail = field(PG_DIAG_MESSAGE_DETAIL);
  const std::string hint = field(PG_DIAG_MESSAGE_HINT);
  const Retry retry = IsTransient(sqlstate_) ? Retry::kWithBackoff : Retry::kAfterRemedy;
  if (is_tidemark()) return {field(PG_DIAG_MESSAGE_PRIMARY), hint, retry};
  Error error{fmt::format("PostgreSQL says: {}{}{} (SQLSTATE {})",
                          Abbreviate(field(PG_DIAG_MESSAGE_PRIMARY), 1000),
                          detail.empty() ? "" : ": ", Abbreviate(OneLine(detail), 1000), sqlstate_),
              hint.empty() ? RemedyFor(sqlstate_) : hint, retry};
  if (sqlstate_ == kNoPrivilege) error.sqlstate = kNoPrivilege;
  return error;
}

std::string QuoteName(std::string_view name) { return Enclose(name, '"'); }

std::string QuoteText(std::string_view text) {
  return "E" + absl::StrReplaceAll(Enclose(text, '\''), {{"\\", "\\\\"}});
}

std::string OidArray(const std::vector<Oid>& oids) {
  return fmt::format("{{{}}}", fmt::join(oids, ","));
}

}  // namespace tidemark::pg
