#pragma once

#include <functional>

#include "cluster/worker_context.h"
#include "job/job.h"

// How a statement gets from the worker that has it to the one that carries it out.
namespace tidemark::cluster {

// Waits for a worker to own the job, and for its answer. `lease` is this worker's, or zero.
Result<Answer> SendRequest(WorkerContext& context, const Request& request,
                           const std::function<int64_t()>& lease, const std::stop_token& stop);

// Carries out a request on its job. `alteration` is its statement, if it has one to alter with.
Answer ExecuteRequest(WorkerContext& context, const Request& request,
                      const AlterChangefeed& alteration, Job& job, const std::stop_token& stop);

}  // namespace tidemark::cluster
