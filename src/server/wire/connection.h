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
#include "server/wire/scripts.h"
#include "server/wire/wire_client.h"

namespace tidemark::server {

// Ends the statement that a connection is running, from any thread.
class Canceler {
 public:
  void Cancel();
  // The token of the next statement, which no earlier Cancel stops.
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

  // Returns success when the client says that it is done, and otherwise why the connection ends.
  Status Serve(const std::vector<sql::Setting>& settings, uint64_t cancel_key);

 private:
  struct Prepared {
    Script script;  // Of at most one statement.
    std::vector<uint32_t> parameter_oids;
    std::vector<sql::DataType> parameter_types;
    std::optional<store::ResultColumns> columns;
    Charge memory;
  };

  struct Portal {
    std::shared_ptr<const Prepared> prepared;
    sql::Values parameters;
    Formats formats;
    HeldRows held;
    std::optional<std::string> tag;  // Once it has run.
  };

  Status Greet(const std::vector<sql::Setting>& settings, uint64_t cancel_key);
  Status Dispatch(const Packet& packet);
  Status Query(WireReader& in);
  Result<std::string> Run(const Request& request);
  void Complete(std::string_view tag);
  void ReportSettings();
  Status BeReady();

  // The extended protocol, in extended.cc.
  Status Parse(WireReader& in);
  Status Bind(WireReader& in);
  Status Describe(WireReader& in);
  Status Execute(WireReader& in);
  Status Close(WireReader& in);
  Status Forget(const sql::ast::Forget& forget);
  Result<std::shared_ptr<const Prepared>> FindPrepared(std::string_view name) const;
  Result<Portal*> FindPortal(std::string_view name);
  Status CheckWhole(const WireReader& in);
  Status CheckRoom() const;

  Channel& channel_;
  Canceler& canceler_;
  const std::stop_token stop_;
  Session session_;
  Account account_;
  Account query_account_;  // Apart, so that DEALLOCATE runs when the other is full.
  std::map<std::string_view, std::string> reported_;
  bool may_report_ = false;
  bool skips_to_sync_ = false;  // After an error in the extended protocol.

  Scripts scripts_;
  std::map<std::string, std::shared_ptr<const Prepared>, std::less<>> prepared_;
  std::map<std::string, Portal, std::less<>> portals_;
};

}  // namespace tidemark::server
