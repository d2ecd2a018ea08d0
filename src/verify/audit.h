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
  // How long the feed may take to advance its resolved timestamp. Zero means that the output is
  // taken to be complete.
  Duration wait_max{};
  std::string files_dir;  // The --files-dir of the server that runs the feed.
  SpillSpace space;
  const JobSpec* spec = nullptr;  // If set, it is used in place of `statement`.
};

// What both kinds of audit work with. It must outlive the audit.
struct Subject {
  const Request& request;
  const JobSpec& spec;
  std::span<pg::Connection> sources;
  Report& report;
  std::stop_token stop;
};

// One round of reading a feed's output and comparing it with the tables. For one thread. Findings
// go to the Subject's report, and an error means that the round could not finish.
class Audit {
 public:
  virtual ~Audit() = default;
  virtual Status Run() = 0;
};

Result<std::unique_ptr<Audit>> OpenMessageAudit(const Subject& subject);
Result<std::unique_ptr<Audit>> OpenCopyAudit(const Subject& subject);
// Reports how the schema of a copy differs from that of its one PostgreSQL source.
Status ReportDrift(const Subject& subject);

// Returns the error for a feed whose resolved timestamp has not advanced within `wait_max`.
Error NotResolved(Timestamp resolved, Timestamp wanted);

struct Outcome {
  Result<Summary> summary;
  bool started = false;  // If false, the request was refused before any comparison.
};

Outcome Verify(const Request& request, Listener listener, const std::stop_token& stop);

}  // namespace tidemark::verify
