#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "server/client.h"
#include "server/instance.h"
#include "server/job_table.h"
#include "server/settings.h"

namespace tidemark::server {

struct Request {
  const sql::ast::Statement& statement;
  sql::Parameters parameters{{}, sql::Values()};
  // The result's columns as they were described to the client. Null if they were not.
  const std::optional<store::ResultColumns>* described = nullptr;
  // Outside BEGIN, statements share a transaction until one has `is_last`, or until Sync.
  bool is_last = true;
  Client& client;
  std::stop_token stop;
};

// Runs one client's SQL statements, and keeps its transaction and its settings. For one thread at a
// time. The instance must outlive the session.
class Session {
 public:
  enum class State : char { kIdle = 'I', kInTransaction = 'T', kFailed = 'E' };

  explicit Session(Instance& instance)
      : instance_(instance),
        jobs_(instance.jobs()),
        workers_(instance.jobs()),
        captures_(instance),
        connections_(instance, false),
        connection_statements_(instance, true) {}

  State state() const { return state_; }
  bool is_idle() const { return state_ == State::kIdle && transaction_ == nullptr; }
  Settings& settings() { return settings_; }

  // The columns of the statement's result, if it has one. Settles the types of `parameters`.
  Result<std::optional<store::ResultColumns>> Describe(const sql::ast::Statement& statement,
                                                       sql::Parameters& parameters,
                                                       const std::stop_token& stop);
  // Returns the command tag. A statement that is its own transaction is retried if it conflicts.
  // After any error, call Fail.
  Result<std::string> Execute(const Request& request);
  // Commits what was done outside BEGIN.
  Status Sync(const std::stop_token& stop);
  // Rolls the transaction back. Inside BEGIN, only COMMIT or ROLLBACK may follow.
  void Fail();

 private:
  Status CheckNotFailed(const sql::ast::Statement& statement) const;
  Status CheckWritable() const;
  Status CheckHasTables() const;
  // Returns the session's transaction, and starts one if needed. Null if the tables are
  // PostgreSQL's.
  store::Transaction* Current();
  store::Context ContextIn(store::Transaction* transaction, const sql::Parameters& parameters,
                           const std::stop_token& stop);
  // Returns a new transaction, or null if the session has one or has no store. Describe does not
  // make that transaction the session's own, since the statement could then not be retried.
  std::unique_ptr<store::Transaction> BeginIfNone();
  void NoteLasts(Client& client) const;
  Status Commit(const std::stop_token& stop);
  void Tell(Client& client, const std::vector<std::string>& notices) const;

  Result<std::string> Run(const sql::ast::TableStatement& statement, const Request& request);
  Result<std::string> Write(const sql::ast::TableStatement& statement, const Request& request);
  Result<std::string> Run(const sql::ast::CopyFrom& copy, const Request& request);
  Result<std::string> Run(const sql::ast::CopyTo& copy, const Request& request);
  Result<std::string> Run(const sql::ast::FeedStatement& written, const Request& request);
  Result<std::string> Run(const sql::ast::ControlJob& control, const Request& request);
  Result<std::string> Run(const sql::ast::Set& set, const Request& request);
  Result<std::string> Run(const sql::ast::ShowSetting& show, const Request& request);
  Result<std::string> Run(const sql::ast::Begin& begin, const Request& request);
  Result<std::string> Run(const sql::ast::End& end, const Request& request);
  Result<std::string> Run(const sql::ast::Deallocate& deallocate, const Request& request);
  Result<std::string> Run(const sql::ast::ControlConnection& control, const Request& request);
  Result<std::string> Run(const sql::ast::NoEffect& statement, const Request& request);

  Instance& instance_;
  const JobListing jobs_;
  const WorkerListing workers_;
  const CaptureListing captures_;
  const ConnectionListing connections_;
  const ConnectionListing connection_statements_;
  const std::array<const store::JobTable*, 5> listings_{&jobs_, &workers_, &captures_,
                                                        &connections_, &connection_statements_};
  Settings settings_;
  State state_ = State::kIdle;
  std::unique_ptr<store::Transaction> transaction_;  // Null until a statement needs one.
};

}  // namespace tidemark::server
