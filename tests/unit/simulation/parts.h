#pragma once

#include <memory>

#include "feed/feed.h"
#include "simulation/world.h"
#include "source/database.h"

// What a job's real logic runs against. Each is lost in a crash, and the world is not.
namespace tidemark::simulation {

// It scans and resumes as the PostgreSQL source does, and ends once the writes have.
std::unique_ptr<SourceDatabase> MakeDatabase(World& world);
std::unique_ptr<StateStore> MakeState(World& world);
// For files, it is the real sink over a volume in memory.
Result<std::unique_ptr<Sink>> OpenSink(World& world, const SinkContext& context);

// RunFeed on one thread: the same stages, in turns that the world draws.
std::function<decltype(RunFeed)> MakeRunner(World& world);

}  // namespace tidemark::simulation
