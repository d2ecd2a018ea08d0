#pragma once

#include <cstdint>
#include <map>
#include <string>

#include "job/record.h"
#include "job/references.h"
#include "job/state_machine.h"
#include "sink/registry.h"
#include "source/database.h"
#include "spec/statement.h"

namespace tidemark {

// A feed's statement with its options resolved, checked as far as is possible without connecting to
// the source or the sink.
struct JobSpec {
  // How the spec was made, so that it can be made again. See job/renewal.h.
  struct Origin {
    FilledFeed filled;
    std::function<Result<FilledFeed>(const CreateChangefeed&)> fill;
    std::function<Result<JobSpec>(const CreateChangefeed&)> specify;
  };

  // Keeps its variables and external connections. In the other members they are filled in.
  CreateChangefeed statement;
  SinkChoice sink;
  SourceTraits source{};
  Options options;
  JobKind kind = JobKind::kForeground;
  std::optional<SinkChoice> dead_letters;
  std::map<std::string, std::string> fixed_options;  // As the statement has them.
  std::optional<Origin> origin;

  static Result<JobSpec> Of(CreateChangefeed statement, SinkChoice sink, const SourceTraits& source,
                            JobKind kind);

  // Takes the statement as it was written, from which `from` has made this spec.
  void SetOrigin(CreateChangefeed written, Origin from);

  bool is_durable() const { return kind != JobKind::kTransient; }
  // Turns on the message fields that a consumer of this sink needs for these targets.
  void CompleteMessages();
  // Whether both feeds write to the same place, which only one feed may have.
  bool SharesOutputWith(const JobSpec& other) const;
  // Returns a SourceRequest with just enough to name the feed at its source.
  SourceRequest RequestFor(std::string feed_id) const {
    return {std::move(feed_id), options.source, is_durable()};
  }
  // Returns the spec for the pipeline of one of several shards.
  JobSpec OnShard(uint32_t shard) const;
  // Writes this feed's identity into `record`, or fails if the record is another feed's.
  Status Claim(JobRecord& record) const;
  Status ClaimSink(std::string& saved, const std::string& destination) const;
};

// Sets a part of a new feed's identity, or checks it against the saved one.
Status Claim(std::string_view what, std::string& saved, const std::string& given);

}  // namespace tidemark
