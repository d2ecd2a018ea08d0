#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "job/record.h"
#include "sink/registry.h"
#include "spec/statement.h"

namespace tidemark {

enum class JobKind : uint8_t {
  kTransient,   // It keeps no state, so it is never retried, and is dropped however it ends.
  kForeground,  // A command runs it, and gives the statement again to resume it.
  kServed,      // A server keeps the statement, and waits for a source or a sink that is down.
};

// A statement that has been checked, as far as that needs no source and no sink.
struct JobSpec {
  CreateChangefeed statement;  // Its variables are not replaced, as they are in the rest.
  SinkChoice sink;
  Options options;
  JobKind kind = JobKind::kForeground;
  std::optional<SinkChoice> dead_letters;
  std::map<std::string, std::string> fixed_options;  // As the statement has them.

  static Result<JobSpec> Of(CreateChangefeed statement, SinkChoice sink, SourceClass source,
                            JobKind kind);

  bool is_durable() const { return kind != JobKind::kTransient; }
  // Adds to the messages what a consumer of this sink needs for these targets.
  void CompleteMessages();
  bool SharesDirectoryWith(const JobSpec& other) const;
  // For the pipeline of one of several shards.
  JobSpec OnShard(uint32_t shard) const;
  // Makes `record` this feed's, or refuses one that is another's.
  Status Claim(JobRecord& record) const;
  Status ClaimSink(std::string& saved, const std::string& destination) const;
};

// Sets a part of a new feed's identity, or checks it against the saved one.
Status Claim(std::string_view what, std::string& saved, const std::string& given);

}  // namespace tidemark
