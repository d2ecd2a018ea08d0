#include "job/view.h"

#include <fmt/core.h>

namespace tidemark {
namespace {

using enum JobState;

bool IsInTrouble(const JobView& job) { return job.trouble && job.trouble->is_current; }

bool WaitsForDisk(const JobView& job) {
  return IsInTrouble(job) && job.trouble->error.kind == ErrorKind::kDiskFull;
}

std::string Held(const JobView& job) {
  if (job.slot.empty()) return "its checkpoint, and any history after that";
  return fmt::format("the slot {}{}", job.slot,
                     job.wal_bytes ? ", with " + FormatBytes(*job.wal_bytes) + " of log" : "");
}

std::string Activity(const JobView& job) {
  if (!job.record->exists_at_source()) return "starting";
  if (WaitsForDisk(job)) {
    return "the disk is full; it goes on by itself once there is room: " +
           job.trouble->error.ToString();
  }
  if (IsInTrouble(job)) {
    const Error& error = job.trouble->error;
    return (error.retry == Retry::kWithBackoff ? "retrying: " : "stalled: ") + error.ToString();
  }
  if (job.scan) return fmt::format("scanning: {:.0f}%", 100 * job.scan->share);
  const Timestamp frontier = job.record->checkpoint.frontier;
  return frontier.is_zero() ? "scanning" : "running: resolved=" + frontier.ToString();
}

}  // namespace

std::string_view JobView::Status() const {
  switch (record->state) {
    case kRunning:
      if (!record->exists_at_source()) return "pending";
      return WaitsForDisk(*this) ? "paused" : "running";
    case kPaused:
      return is_delivering ? "pause-requested" : "paused";
    case kFailed:
      return "failed";
    case kCanceled:
      return record->released ? "canceled" : "cancel-requested";
    case kSucceeded:
      return "succeeded";
  }
  return "";
}

std::string JobView::RunningStatus() const {
  if (record->released || spec == nullptr) return "";
  if (record->has_ended()) return "waiting for the source, to give up " + Held(*this);
  std::string text =
      record->state == kRunning
          ? Activity(*this)
          : fmt::format("still holds {}; RESUME JOB {} goes on, and CANCEL JOB {} frees that",
                        Held(*this), id, id);
  if (retention_warning) text += "; warning: " + retention_warning->cause;
  if (missing_tables) text += "; warning: " + *missing_tables;
  return text;
}

}  // namespace tidemark
