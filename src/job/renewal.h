#pragma once

#include <optional>
#include <thread>

#include "base/wait.h"
#include "job/spec.h"

// Keeps a feed up to date with the files and the external connections that its statement names.
namespace tidemark {

// Returns the spec as it would be made now, if that differs. What cannot be read stays as it was.
std::optional<JobSpec> Renewed(const JobSpec& spec);

// Logs `reason`, and returns `spec` so that it is not renewed with the `refused` values again.
JobSpec KeepFormer(JobSpec spec, FilledFeed refused, const Error& reason);

// Stops `attempt` once Renewed has a new spec, for as long as the result lives. Both arguments must
// outlive it.
std::jthread WatchForRenewal(const JobSpec& spec, ChildStop& attempt);

}  // namespace tidemark
