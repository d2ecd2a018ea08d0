#pragma once

#include <memory>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "base/spool.h"
#include "job/spec.h"
#include "pg/connection.h"
#include "verify/report.h"

// Checks a feed's output against its promises and its tables, while writes go on.
namespace tidemark::verify {

struct Request {
  std::vector<std::string> sources;  // PostgreSQL's shards, or a Tidemark server with its store.
  CreateChangefeed statement;
  // How long the feed may take to resolve further. With zero it is taken to be complete.
  Duration wait_max{};
  std::string files_dir;  // That of the server that runs the feed.
  SpillSpace space;
};

// What both kinds of audit work with. It outlives them.
struct Subject {
  const Request& request;
  const JobSpec& spec;
  std::span<pg::Connection> sources;
  Report& report;
  std::stop_token stop;
};

// One round of reading and comparing. An error means that it could not finish.
class Audit {
 public:
  virtual ~Audit() = default;
  virtual Status Run() = 0;
};

Result<std::unique_ptr<Audit>> OpenMessageAudit(const Subject& subject);
Result<std::unique_ptr<Audit>> OpenCopyAudit(const Subject& subject);

// For a feed that has not resolved further in `wait_max`.
Error NotResolved(Timestamp resolved, Timestamp wanted);

struct Outcome {
  Result<Summary> summary;
  bool started = false;  // If not, it was refused.
};

Outcome Verify(const Request& request, Listener listener, const std::stop_token& stop);

}  // namespace tidemark::verify
