#pragma once

#include <functional>

#include "cluster/worker_context.h"
#include "job/job.h"

// How a statement gets from the worker that received it to the worker that carries it out.
namespace tidemark::cluster {

// Waits until a worker owns the job, sends it the request, and waits for the answer. `lease`
// returns the id of this worker's lease, or zero if it has none.
Result<Answer> SendRequest(WorkerContext& context, const Request& request,
                           const std::function<int64_t()>& lease, const std::stop_token& stop);

// Carries out a request on its job. `alteration` is the parsed statement of a kAlter request.
Answer ExecuteRequest(WorkerContext& context, const Request& request,
                      const AlterChangefeed& alteration, Job& job, const std::stop_token& stop);

}  // namespace tidemark::cluster
