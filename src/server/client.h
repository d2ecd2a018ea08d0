#pragma once

#include <optional>
#include <span>
#include <stop_token>
#include <string_view>
#include <thread>

#include "sql/sqlstate.h"
#include "store/exec/plan.h"

namespace tidemark::server {

// The cause of an error that drivers answer by preparing the statement again.
inline constexpr std::string_view kStalePlan = "cached plan must not change result type";

// Where one statement's results go. By default it takes neither a copy nor an endless result.
class Client {
 public:
  virtual ~Client() = default;

  virtual Status BeginRows(const store::ResultColumns& columns) = 0;
  virtual Status Row(std::span<const sql::Value> row) = 0;
  virtual void Notice(std::string_view /*text*/) {}
  // The statement has taken effect for good, so a cancel must no longer make it look failed.
  virtual void Committed() {}

  // For a feed. The thread stops `gone` when the client leaves.
  virtual Result<std::jthread> WatchForExit(const std::stop_source& /*gone*/) { return NoStream(); }
  virtual Status Flush() { return {}; }

  virtual Status BeginCopyIn(size_t /*width*/) { return NoCopy(); }
  // Nothing at the end. Valid until the next call.
  virtual Result<std::optional<std::string_view>> ReadCopy() { return NoCopy(); }
  virtual Status BeginCopyOut(size_t /*width*/) { return NoCopy(); }
  virtual Status WriteCopy(std::string_view /*line*/) { return NoCopy(); }
  virtual void EndCopyOut() {}

 protected:
  static Error NoStream() {
    return SqlError(sqlstate::kUnsupported, "a feed without INTO cannot be read this way",
                    "read it with no limit on rows, or through COPY; in C++, use Subscribe");
  }
  static Error NoCopy() {
    return SqlError(sqlstate::kUnsupported, "COPY needs a connection to the server",
                    "use INSERT or SELECT");
  }
};

// Keeps no result.
class Discard final : public Client {
 public:
  Status BeginRows(const store::ResultColumns& /*columns*/) override { return {}; }
  Status Row(std::span<const sql::Value> /*row*/) override { return {}; }
};

}  // namespace tidemark::server
