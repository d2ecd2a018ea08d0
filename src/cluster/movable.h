#pragma once

#include "job/spec.h"

// What a feed needs so that it can move between workers.
namespace tidemark::cluster {

// Files and webhooks cannot fence a worker that has lost its lease. So that a consumer can tell its
// late repeats, this adds the option `updated`.
void StampRepeats(CreateChangefeed& feed, const SinkTraits& sink);
Status CheckKeepsStamps(const AlterChangefeed& alteration, const JobSpec& current);

// Makes the sink fence its earlier writers. Refuses a directory that is not declared shared.
Status MakeMovable(JobSpec& spec);

}  // namespace tidemark::cluster
