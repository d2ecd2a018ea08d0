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

// Receives one statement's results, on the session's thread. By default a client refuses COPY, and
// the stream of a feed without INTO.
class Client {
 public:
  virtual ~Client() = default;

  virtual Status BeginRows(const store::ResultColumns& columns) = 0;
  virtual Status Row(std::span<const sql::Value> row) = 0;
  virtual void Notice(std::string_view /*text*/) {}
  // Says that the statement has taken effect for good, so a cancel must no longer make it look
  // failed.
  virtual void Committed() {}

  // Returns a thread that stops `gone` when the client leaves. Called before a feed is streamed.
  virtual Result<std::jthread> WatchForExit(const std::stop_source& /*gone*/) { return NoStream(); }
  virtual Status Flush() { return {}; }

  virtual Status BeginCopyIn(size_t /*width*/) { return NoCopy(); }
  // Returns the next piece of COPY data, valid until the next call, or nothing at the end.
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

// A client that discards every result.
class Discard final : public Client {
 public:
  Status BeginRows(const store::ResultColumns& /*columns*/) override { return {}; }
  Status Row(std::span<const sql::Value> /*row*/) override { return {}; }
};

}  // namespace tidemark::server
