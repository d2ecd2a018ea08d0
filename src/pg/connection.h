#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"
#include "base/units.h"

struct pg_conn;
struct pg_result;

namespace tidemark::pg {

using Oid = uint32_t;

// The one SQLSTATE that a connection's Error carries, since its remedy depends on the caller.
inline constexpr std::string_view kNoPrivilege = "42501";

// The result of one statement. A null reads as an empty text, zero or false.
class Rows {
 public:
  explicit Rows(pg_result* result = nullptr);

  int size() const;
  bool IsNull(int row, int column) const;
  std::string_view View(int row, int column) const;
  // Always UTF-8, which a name in a SQL_ASCII database need not be.
  std::string Text(int row, int column) const;
  bool Bool(int row, int column) const { return View(row, column) == "t"; }
  int64_t Int(int row, int column) const;
  Oid Id(int row, int column) const { return static_cast<Oid>(Int(row, column)); }
  // The elements of a one-dimensional array.
  std::vector<std::string> List(int row, int column) const;
  pg_result* get() const { return result_.get(); }

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

struct Statement {
  std::string sql;
  std::vector<std::string> parameters;
};

// A libpq connection whose every wait ends when its token is stopped. The settings that alter a
// value's text are the same on all of them, and search_path is pg_catalog. For one thread at a
// time. An error's Retry comes from its SQLSTATE.
//
// Behind a pooler each transaction may run in another session, which others use next. So there,
// settings and marks last for one transaction, and callers leave nothing else in the session.
class Connection {
 public:
  // Only kEither accepts a Tidemark server.
  enum class Mode : uint8_t { kSql, kReplication, kEither };

  // `source` is a libpq URI or connection string. Of several hosts, it takes the primary.
  static Result<Connection> Open(const std::string& source, Mode mode, const std::stop_token& stop);

  void set_stop(std::stop_token stop) { stop_ = std::move(stop); }
  const std::stop_token& stop() const { return stop_; }
  pg_conn* get() const { return handle_.get(); }
  int server_version() const;
  bool is_tidemark() const;
  bool is_standby() const;
  bool has_other_hosts() const;
  bool is_pooled() const { return is_pooled_; }
  bool is_in_transaction() const;

  // Each is what follows SET. They hold for all later statements, unless this fails.
  Status Set(const std::vector<std::string>& settings);

  // Without parameters, `sql` may hold several statements, and the last result is returned. A
  // statement that starts a copy returns as soon as it has.
  Result<Rows> Query(const std::string& sql, const std::vector<std::string>& parameters = {});
  Status Execute(const std::string& sql, const std::vector<std::string>& parameters = {});

  // The two halves of Query, for a caller with something to do in between.
  Status Send(const std::string& sql);
  Result<bool> HasResultWithin(Duration timeout);
  Result<Rows> Finish();

  // Runs `statements` in one round trip, each as its own transaction, and each after `prelude` if
  // there is one. Returns their results up to the first that passes `bytes_max` in all, and
  // discards the rest.
  Result<std::vector<Rows>> Pipeline(const std::vector<Statement>& statements, size_t bytes_max,
                                     const std::string& prelude = "");

  // After a statement that has started a COPY FROM STDIN.
  Status PutCopy(std::string_view data);
  Status EndCopy();

  // A pipeline, inside a transaction, of statements that return no rows. The first that fails ends
  // it, and gives EndPipeline its error. A null parameter is NULL.
  Status BeginPipeline();
  Status Queue(const char* sql);
  Status QueuePrepare(const std::string& name, const std::string& sql);
  Status QueuePrepared(const char* name, const std::vector<const char*>& parameters);
  Status EndPipeline();

  // Reads what the server has sent, waiting up to `timeout` if that is nothing.
  Status Receive(Duration timeout);

  // Marks this session, for Evict.
  Status Hold(const std::string& name);
  // Ends the database's other sessions that hold `name`, with their locks and snapshots.
  Status Evict(const std::string& name);

  Result<Timestamp> ServerTime();
  // For these two, see SourceSchema.
  Result<std::string> Instance();
  Result<std::string> MoneySample();
  // The SQLSTATE of the last error.
  const std::string& sqlstate() const { return sqlstate_; }
  // Whether that was about a value that the server cannot print: too large, or with a character
  // that UTF-8 lacks.
  bool cannot_send_value() const;
  Error Lost() const;

 private:
  Connection(pg_conn* handle, std::stop_token stop);
  Status Configure(Mode mode);
  bool needs_settings() const { return !local_settings_.empty() && !is_in_transaction(); }
  Result<Rows> Exchange(const std::string& sql, const std::vector<std::string>& parameters);
  Status Queued(int code) const { return code == 0 ? Lost() : Status(); }
  Status FlushOutput();
  Result<Rows> NextResult();
  Error ErrorOf(const Rows& result);

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> handle_;
  std::stop_token stop_;
  std::string sqlstate_;
  bool is_pooled_ = false;
  // What each transaction of a pooled one starts with.
  std::string local_settings_;
  std::string local_mark_;
};

// What libpq reads in a URI or a connection string, by keyword and without its defaults.
using ConnectionSettings = std::map<std::string, std::string>;
std::optional<ConnectionSettings> ParseConnectionString(const std::string& text);

// Refuses a SOURCE that libpq cannot read, or would misread, without quoting any of it.
Status CheckSourceSyntax(const std::string& source);

// Its hosts, ports and database, without secrets.
std::string LabelOfSource(const std::string& source);

std::string QuoteName(std::string_view name);
// Right whatever standard_conforming_strings is.
std::string QuoteText(std::string_view text);
// The text form of an oid[], for a parameter.
std::string OidArray(const std::vector<Oid>& oids);

}  // namespace tidemark::pg
