#pragma once

#include <cstdint>

#include "job/record.h"

// A job's life, for every kind of job. These functions only decide; Job does what they say.
namespace tidemark {

enum class JobKind : uint8_t {
  kTransient,   // Keeps no state, so it is never retried, and is dropped however it ends.
  kForeground,  // A command runs the job, and gives the statement again to resume it.
  kServed,      // A server keeps the statement, and waits for a source or a sink that is down.
};

enum class JobEvent : uint8_t {
  // A user's statements, which may be refused.
  kPause,
  kResume,
  kCancel,
  kAlter,
  kRescan,
  // How the feed's attempts have ended.
  kFinished,     // A bounded feed has sent everything.
  kStopped,      // A statement or a signal has stopped the feed.
  kFailed,       // The feed has met an error that no retry can mend.
  kFailedPause,  // Like kFailed, but under on_error='pause'.
  // The job has passed one of its limits, or its creator no longer waits for it.
  kGivenUp,
};

// Returns the job's state after `event`, which may be unchanged, or why the event is refused.
Result<JobState> NextState(const JobRecord& record, JobKind kind, JobEvent event);
// Writes a change of state into `record`. `reason` is null unless an error has caused it.
void EnterState(JobRecord& record, JobState state, const Error* reason, Timestamp now);

// What the job's thread is to do.
enum class JobTask : uint8_t {
  kDeliver,    // Run the feed's attempts.
  kCheckSink,  // Check that a command whose feed has already ended names that feed's sink.
  kRelease,    // Free what the job holds at its source.
  kWait,       // Wait until the record or the circumstances change.
  kExit,
};

// What this process knows of a job beyond its record.
struct JobCircumstances {
  bool is_stopping = false;  // The process is shutting down.
  bool is_being_altered = false;
  bool has_run = false;  // kDeliver or kCheckSink has ended.
  bool has_wrong_sink = false;
  bool has_tried_release = false;
};

JobTask NextTask(const JobRecord& record, JobKind kind, const JobCircumstances& circumstances);

}  // namespace tidemark
