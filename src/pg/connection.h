#pragma once

#include <cstdint>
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

// The result of one statement. A null reads as an empty text, zero or false.
class Rows {
 public:
  explicit Rows(pg_result* result = nullptr);

  int size() const;
  bool IsNull(int row, int column) const;
  std::string_view View(int row, int column) const;
  std::string Text(int row, int column) const { return std::string(View(row, column)); }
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

  // Without parameters, `sql` may hold several statements, and the last result is returned. A
  // statement that starts a copy returns as soon as it has.
  Result<Rows> Query(const std::string& sql, const std::vector<std::string>& parameters = {});
  Status Execute(const std::string& sql, const std::vector<std::string>& parameters = {});

  // The two halves of Query, for a caller with something to do in between.
  Status Send(const std::string& sql, const std::vector<std::string>& parameters = {});
  Result<bool> HasResultWithin(Duration timeout);
  Result<Rows> Finish();

  // Runs `statements` in one round trip, each as its own transaction. Returns their results up to
  // the first that passes `bytes_max` in all, and discards the rest.
  Result<std::vector<Rows>> Pipeline(const std::vector<Statement>& statements, size_t bytes_max);

  // After a statement that has started a COPY FROM STDIN.
  Status PutCopy(std::string_view data);
  Status EndCopy();

  // A pipeline of statements that return no rows. The first that fails ends it, and gives
  // EndPipeline its error. A null parameter is NULL.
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
  // See SourceSchema.
  Result<std::string> Instance();
  // The SQLSTATE of the last error.
  const std::string& sqlstate() const { return sqlstate_; }
  Error Lost() const;

 private:
  Connection(pg_conn* handle, std::stop_token stop);
  Status Queued(int code) const { return code == 0 ? Lost() : Status(); }
  Status FlushOutput();
  Result<Rows> NextResult();
  Error ErrorOf(const Rows& result);

  std::unique_ptr<pg_conn, void (*)(pg_conn*)> handle_;
  std::stop_token stop_;
  std::string sqlstate_;
};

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
