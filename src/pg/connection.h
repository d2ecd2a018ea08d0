#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"
#include "base/units.h"
#include "pg/address.h"

struct pg_conn;
struct pg_result;

namespace tidemark::pg {

using Oid = uint32_t;

class Pool;
class QueryBatch;
enum class PoolUse : uint8_t;

// The only SQLSTATEs that a Connection puts in Error::sqlstate, for callers that reword remedies.
inline constexpr std::string_view kNoPrivilege = "42501";
inline constexpr std::string_view kTooManyConnections = "53300";

// The SQLSTATE of a wait for a lock that has timed out.
inline constexpr std::string_view kLockTimeout = "55P03";

// The result of one statement, which copies share. A null reads as an empty text, zero or false.
class Rows {
 public:
  explicit Rows(pg_result* result = nullptr);

  int size() const;
  bool IsNull(int row, int column) const;
  std::string_view View(int row, int column) const;
  // The value, cleaned by AsUtf8: a name in a SQL_ASCII database need not be UTF-8.
  std::string Text(int row, int column) const;
  bool Bool(int row, int column) const { return View(row, column) == "t"; }
  int64_t Int(int row, int column) const;
  Oid Id(int row, int column) const { return static_cast<Oid>(Int(row, column)); }
  // The elements of a one-dimensional array.
  std::vector<std::string> List(int row, int column) const;
  pg_result* get() const { return result_.get(); }

 private:
  std::shared_ptr<pg_result> result_;
};

// What the server's last error was about. Each name is empty unless the error has given it.
struct Culprit {
  std::string sqlstate;
  std::string schema;
  std::string table;
  std::string column;
  std::string type;
  std::string constraint;
};

struct Statement {
  std::string sql;
  std::vector<std::string> parameters;

  auto operator<=>(const Statement&) const = default;
};

// A connection to PostgreSQL, for the source and the SQL sinks. Every wait ends when the stop token
// is stopped. All connections use the same settings for how values are printed, and search_path is
// pg_catalog. For one thread at a time. An error's Retry comes from its SQLSTATE.
//
// Behind a pooler, each transaction may run in another session, which other clients use next.
// There, the effects of Set and MarkSession are renewed in each transaction, and callers must leave
// nothing else in the session.
class Connection {
 public:
  // Only kEither accepts a Tidemark server.
  enum class Mode : uint8_t { kSql, kReplication, kEither };

  // `source` is an address, as in pg/address.h. If it lists several hosts, the primary is chosen.
  static Result<Connection> Open(const std::string& source, Mode mode, const std::stop_token& stop);

  void set_stop(std::stop_token stop) { stop_ = std::move(stop); }
  const std::stop_token& stop() const { return stop_; }
  pg_conn* get() const { return handle_.get(); }
  int server_version() const { return server_.version; }
  bool is_tidemark() const;
  bool is_standby() const { return server_.is_standby; }
  bool has_other_hosts() const { return server_.has_other_hosts; }
  // Whether a pooler, such as PgBouncer, stands before the server.
  bool is_pooled() const { return is_pooled_; }
  bool is_in_transaction() const;

  // Runs SET with each of `settings`, such as "jit = off". On success, they hold for all later
  // statements.
  Status Set(const std::vector<std::string>& settings);

  // Without parameters, `sql` may hold several statements, and the last result is returned. A
  // statement that starts a COPY returns as soon as the COPY has started.
  Result<Rows> Query(const std::string& sql, const std::vector<std::string>& parameters = {});
  Status Execute(const std::string& sql, const std::vector<std::string>& parameters = {});

  // The two halves of Query, for a caller with something to do in between.
  Status Send(const std::string& sql);
  Result<bool> HasResultWithin(Duration timeout);
  Result<Rows> Finish();
  // Returns the result of the next of the statements that Send has sent. An error ends them all.
  Result<Rows> Next();
  // Whether Send's statements have results left, or Finish has yet to find that they have none.
  bool is_busy() const;

  // Runs `statements` in one round trip, inside a transaction, and each after `prelude` if there is
  // one. Gives each result to `take`, until that returns false or a statement fails.
  Status Pipeline(const std::vector<Statement>& statements, const std::string& prelude,
                  const std::function<bool(const Rows&)>& take);

  // These send the data of a COPY FROM STDIN that a statement has started.
  Status PutCopy(std::string_view data);
  Status EndCopy();

  // These run a pipeline of statements, inside a transaction. The first statement that fails ends
  // the pipeline, and EndPipeline returns its error. A null parameter is NULL.
  Status BeginPipeline();
  Status Queue(const char* sql);
  Status QueuePrepare(const std::string& name, const std::string& sql);
  Status QueuePrepared(const char* name, const std::vector<const char*>& parameters);
  Status EndPipeline(const std::function<void(const Rows&)>& on_rows = {});

  // Reads what the server has sent. If nothing has arrived, waits up to `timeout`.
  Status Receive(Duration timeout);

  // Marks this session with a shared advisory lock on `name`, so that TerminateMarked can find it.
  Status MarkSession(const std::string& name);
  // Ends the database's other sessions that hold `name`, with their locks and snapshots.
  Status TerminateMarked(const std::string& name);

  // A clock that stands still while statements are on the network, and so tells how long they have
  // kept the server busy.
  Instant WorkClock() const { return MonotonicNow() - travel_time_; }

  Result<Timestamp> ServerTime();
  // These read SourceSchema::instance and SourceSchema::money_sample.
  Result<std::string> Instance();
  Result<std::string> MoneySample();
  // The SQLSTATE of the last error.
  const std::string& sqlstate() const { return sqlstate_; }
  // Unlike sqlstate, this outlasts the statements that succeed.
  const Culprit& culprit() const { return culprit_; }
  // Whether the last error was about a value that the server cannot print: one that is too large,
  // or has a character that UTF-8 lacks.
  bool cannot_send_value() const;
  // The error for a connection that has broken.
  Error Lost() const;

 private:
  friend class Pool;
  friend class QueryBatch;

  // These outlast the session.
  struct ServerFacts {
    int version = 0;
    bool is_standby = false;
    bool has_other_hosts = false;
    Duration round_trip{};  // The shortest so far.
  };

  Connection(pg_conn* handle, std::stop_token stop);

  void ReadServerFacts();
  void TakeSession(Connection& other);
  // These two do nothing unless the connection is from a Pool.
  Status BorrowSession();
  void ReturnIdleSession();
  Result<Rows> QueryInSession(const std::string& sql, const std::vector<std::string>& parameters);
  Status Configure(Mode mode);
  bool needs_settings() const { return !local_settings_.empty() && !is_in_transaction(); }
  Result<Rows> Exchange(const std::string& sql, const std::vector<std::string>& parameters);
  Status Queued(int code) const { return code == 0 ? Lost() : Status(); }
  Status Queue(const Statement& statement);
  Status FlushOutput();
  Status ReadToSync(const std::function<void(const Rows&)>& on_rows);
  Result<Rows> NextResult();
  Error ErrorOf(const Rows& result);

  // A connection from a Pool has a handle and a ticket only while it has a session.
  std::shared_ptr<Pool> pool_;
  PoolUse use_{};
  std::shared_ptr<void> ticket_;

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> handle_;
  ServerFacts server_;
  std::stop_token stop_;
  std::string sqlstate_;
  Culprit culprit_;
  bool is_pooled_ = false;
  // The SQL that starts each transaction of a pooled connection.
  std::string local_settings_;
  std::string local_mark_;
  QueryBatch* batch_ = nullptr;  // While it calls its readers.
  Duration travel_time_{};
};

std::string QuoteName(std::string_view name);
inline std::string QuoteTable(std::string_view schema, std::string_view table) {
  return QuoteName(schema) + "." + QuoteName(table);
}
// Quotes `text` as a literal that is right whatever standard_conforming_strings is.
std::string QuoteText(std::string_view text);
// The text form of an oid[], for a parameter.
std::string OidArray(const std::vector<Oid>& oids);

}  // namespace tidemark::pg
