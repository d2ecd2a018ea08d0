#pragma once

#include "job/spec.h"

// What a feed needs so that it can move between workers.
namespace tidemark::cluster {

// Adds the option `updated` if the sink, such as files or a webhook, cannot fence a worker that has
// lost its lease. A consumer can then recognize that worker's late repeats.
void StampRepeats(CreateChangefeed& feed, const SinkTraits& sink);
Status CheckKeepsStamps(const AlterChangefeed& alteration, const JobSpec& current);

// Makes the sink fence its earlier writers. Refuses a directory that is not declared shared.
Status MakeMovable(JobSpec& spec);

}  // namespace tidemark::cluster
