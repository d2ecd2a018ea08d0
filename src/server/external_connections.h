#pragma once

#include <functional>
#include <map>
#include <string>

#include "job/connections.h"
#include "job/references.h"
#include "sql/ast.h"

namespace tidemark::server {

// A server's external connections: those that its file of --feeds declares, which come first, and
// those that clients have created. For any number of threads, once Open has been called.
class ExternalConnections {
 public:
  // Checks a URI that a client has given, and reaches its sink.
  using Reach = std::function<Status(const std::string& uri)>;

  // For the file of --feeds, before Open.
  Status Declare(const sql::ast::ControlConnection& creation);
  // `store` must outlive every later call.
  void Open(ConnectionStore& store) { store_ = &store; }

  Result<ExternalConnection> Find(const std::string& name) const;
  Result<std::map<std::string, ExternalConnection>> List(const std::stop_token& stop) const;
  // Returns false if IF EXISTS or IF NOT EXISTS has left nothing to do.
  Result<bool> Apply(const sql::ast::ControlConnection& control, const Reach& reach,
                     const std::stop_token& stop) const;

 private:
  Connections declared_;
  ConnectionStore* store_ = nullptr;
};

}  // namespace tidemark::server
