#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "job/record.h"
#include "job/state_machine.h"
#include "sink/registry.h"
#include "source/database.h"
#include "spec/statement.h"

namespace tidemark {

// A statement that has been checked, as far as that needs no source and no sink.
struct JobSpec {
  CreateChangefeed statement;  // Its variables are not replaced, as they are in the rest.
  SinkChoice sink;
  SourceTraits source{};
  Options options;
  JobKind kind = JobKind::kForeground;
  std::optional<SinkChoice> dead_letters;
  std::map<std::string, std::string> fixed_options;  // As the statement has them.

  static Result<JobSpec> Of(CreateChangefeed statement, SinkChoice sink, const SourceTraits& source,
                            JobKind kind);

  bool is_durable() const { return kind != JobKind::kTransient; }
  // Adds to the messages what a consumer of this sink needs for these targets.
  void CompleteMessages();
  // Whether both write to a place that only one feed may have.
  bool SharesOutputWith(const JobSpec& other) const;
  // As much of a SourceRequest as names the feed at its source.
  SourceRequest RequestFor(std::string feed_id) const {
    return {std::move(feed_id), options.source, is_durable()};
  }
  // For the pipeline of one of several shards.
  JobSpec OnShard(uint32_t shard) const;
  // Makes `record` this feed's, or refuses one that is another's.
  Status Claim(JobRecord& record) const;
  Status ClaimSink(std::string& saved, const std::string& destination) const;
};

// Sets a part of a new feed's identity, or checks it against the saved one.
Status Claim(std::string_view what, std::string& saved, const std::string& given);

}  // namespace tidemark
