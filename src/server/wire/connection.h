#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "base/wait.h"
#include "server/session.h"
#include "server/wire/script_cache.h"
#include "server/wire/wire_client.h"

namespace tidemark::server {

// Lets any thread cancel the statement that a connection is running.
class Canceler {
 public:
  void Cancel();
  // Returns the stop token for the next statement. An earlier Cancel does not affect the token.
  std::stop_token Next(const std::stop_token& parent);

 private:
  std::mutex mutex_;
  std::optional<ChildStop> current_;
};

// Serves one client that has logged in.
class Connection {
 public:
  Connection(Instance& instance, Channel& channel, Canceler& canceler, std::stop_token stop)
      : channel_(channel),
        canceler_(canceler),
        stop_(std::move(stop)),
        session_(instance),
        account_(instance.sql_memory()),
        query_account_(instance.sql_memory()) {}

  // Returns success when the client sends Terminate, and otherwise the error that ends the
  // connection.
  Status Serve(const std::vector<sql::Setting>& settings, uint64_t cancel_key);

 private:
  // A prepared statement.
  struct Prepared {
    Script script;  // Holds at most one statement.
    std::vector<uint32_t> parameter_oids;
    std::vector<sql::DataType> parameter_types;
    std::optional<store::ResultColumns> columns;
    Charge memory;
  };

  // A prepared statement with values bound to its parameters.
  struct Portal {
    std::shared_ptr<const Prepared> prepared;
    sql::Values parameters;
    Formats formats;
    HeldRows held;
    std::optional<std::string> tag;  // The command tag. Set once the portal has run.
  };

  Status Greet(const std::vector<sql::Setting>& settings, uint64_t cancel_key);
  Status Dispatch(const Packet& packet);
  Status Query(WireReader& in);
  Result<std::string> Run(const Request& request);
  void Complete(std::string_view tag);
  void ReportSettings();
  Status SendReadyForQuery();

  // The extended protocol, in extended.cc.
  Status Parse(WireReader& in);
  Status Bind(WireReader& in);
  Status Describe(WireReader& in);
  Status Execute(WireReader& in);
  Status Close(WireReader& in);
  Status Deallocate(const sql::ast::Deallocate& deallocate);
  Result<std::shared_ptr<const Prepared>> FindPrepared(std::string_view name) const;
  Result<Portal*> FindPortal(std::string_view name);
  Status CheckWellFormed(const WireReader& in);
  Status CheckRoom() const;

  Channel& channel_;
  Canceler& canceler_;
  const std::stop_token stop_;
  Session session_;
  Account account_;
  // Simple queries have their own account, so that DEALLOCATE can run when `account_` is full.
  Account query_account_;
  std::map<std::string_view, std::string> reported_;
  bool may_report_ = false;     // Whether a setting may differ from its value in `reported_`.
  bool skips_to_sync_ = false;  // Set by an error in the extended protocol.

  ScriptCache scripts_;
  std::map<std::string, std::shared_ptr<const Prepared>, std::less<>> prepared_;
  std::map<std::string, Portal, std::less<>> portals_;
};

}  // namespace tidemark::server
