#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <stop_token>

#include "job/state_store.h"
#include "sink/registry.h"
#include "sql/statement.h"

namespace tidemark {

// How one --max-memory is divided.
struct MemoryPlan {
  explicit MemoryPlan(size_t total_bytes);
  static Result<MemoryPlan> Parse(std::string_view max_memory);

  size_t transaction_bytes;
  size_t buffer_bytes;
  size_t sink_bytes;
};

// Makes an unconnected source for a feed. `first` is false for all but the first of a process.
using SourceFactory = std::function<std::unique_ptr<Source>(const JobRecord& record, bool first)>;

struct JobSpec {
  std::vector<TableName> targets;
  Options options;
  SinkChoice sink;
  SourceFactory make_source;
  MemoryPlan memory;
  bool resumable = true;  // Otherwise it is never retried, and it is dropped however it ends.
  bool waits_to_resume = false;        // A feed that exists retries even its first attempt.
  std::function<Status()> on_created;  // Once a new feed has its first checkpoint, before any row.
};

struct JobEnd {
  Status status;         // Success means that a bounded feed has finished.
  bool started = false;  // If not, it was refused, and source and state are as they were.
};

// Creates the feed in `state`, or resumes the one that is there. A passing fault restarts it from
// its checkpoint, with backoff. A feed that finishes gives up what it has at its source.
JobEnd RunJob(const JobSpec& spec, StateStore& state, const std::stop_token& stop);

// Removes what the feed has at its source, and then its record.
Status DropJob(const JobRecord& record, const SourceFactory& make_source, StateStore& state,
               const std::stop_token& stop);

}  // namespace tidemark
