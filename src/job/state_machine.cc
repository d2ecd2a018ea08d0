#include "job/state_machine.h"

#include <fmt/core.h>

#include <string_view>

#include "sql/sqlstate.h"

namespace tidemark {
namespace {

using enum JobState;

Error WrongState(std::string_view verb, const JobRecord& record) {
  if (!record.has_ended()) {
    return SqlError(sqlstate::kWrongState, fmt::format("cannot {} a job that is pending", verb),
                    "wait until CREATE CHANGEFEED returns, or cancel it");
  }
  return SqlError(sqlstate::kWrongState,
                  fmt::format("cannot {} a job that {}", verb,
                              record.state == kCanceled ? "was canceled" : "has succeeded"),
                  "it has ended for good; create a new feed");
}

// Only a server keeps a failure as a state. A command reports it and exits, and running the command
// again resumes the feed.
JobState AfterFailure(const JobRecord& record, JobKind kind, JobState wanted) {
  if (kind != JobKind::kServed || record.has_ended()) return record.state;
  if (!record.is_created()) return kCanceled;  // CREATE returns the error, and leaves nothing.
  return record.state == kRunning ? wanted : record.state;
}

}  // namespace

Result<JobState> NextState(const JobRecord& record, JobKind kind, JobEvent event) {
  switch (event) {
    case JobEvent::kPause:
      if (!record.is_controllable()) return WrongState("pause", record);
      return kPaused;
    case JobEvent::kResume:
      if (!record.is_controllable()) return WrongState("resume", record);
      return kRunning;
    case JobEvent::kCancel:
      if (record.state == kSucceeded) return WrongState("cancel", record);
      return kCanceled;
    case JobEvent::kAlter:
      if (!record.is_controllable()) return WrongState("alter", record);
      if (record.state != kRunning) return record.state;
      return SqlError(sqlstate::kWrongState, "the job is not paused", "run PAUSE JOB first");
    case JobEvent::kRescan:
      if (!record.is_controllable()) return WrongState("rescan", record);
      return record.state;
    case JobEvent::kFinished:
      return record.has_ended() ? record.state : kSucceeded;
    case JobEvent::kStopped:
      return AfterFailure(record, kind, kRunning);
    case JobEvent::kFailed:
      return AfterFailure(record, kind, kFailed);
    case JobEvent::kFailedPause:
      return AfterFailure(record, kind, kPaused);
    case JobEvent::kGivenUp:
      return record.has_ended() ? record.state : kCanceled;
  }
  return record.state;
}

void EnterState(JobRecord& record, JobState state, const Error* reason, Timestamp now) {
  record.state = state;
  record.modified = now;
  record.finished = state == kRunning || state == kPaused ? Timestamp{} : now;
  if (state == kRunning) ++record.resumes;
  // A failed job that a user pauses still shows why it stopped.
  if (reason != nullptr || state != kPaused)
    record.error = reason != nullptr ? reason->ToString() : "";
}

JobTask NextTask(const JobRecord& record, JobKind kind, const JobCircumstances& circumstances) {
  if (kind == JobKind::kServed) {
    if (record.released || circumstances.is_stopping) return JobTask::kExit;
    if (circumstances.is_being_altered) return JobTask::kWait;
    if (record.has_ended()) return JobTask::kRelease;
    return record.state == kRunning ? JobTask::kDeliver : JobTask::kWait;
  }
  // A command does each task once. It releases even after a signal, since nobody else would.
  if (!circumstances.has_run) return record.has_ended() ? JobTask::kCheckSink : JobTask::kDeliver;
  const bool can_resume = kind == JobKind::kForeground && record.is_controllable();
  return can_resume || circumstances.has_wrong_sink || circumstances.has_tried_release
             ? JobTask::kExit
             : JobTask::kRelease;
}

}  // namespace tidemark
