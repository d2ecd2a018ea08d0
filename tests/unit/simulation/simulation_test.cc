// The real follower's plan, piece merger, buffer, aggregators, frontier and attempts, through
// crashes at every step.

#include "base/text.h"
#include "job/attempts.h"
#include "simulation/parts.h"
#include "support/results.h"

namespace tidemark::simulation {
namespace {

using namespace std::chrono_literals;
using testing::IsSupersetOf;

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
constexpr uint32_t kSeeds = 200;
#else
constexpr uint32_t kSeeds = 2000;
#endif

// Runs a feed to its end, through every crash. Returns what went wrong, if anything did.
std::string Simulate(World& world) {
  const bool is_transactional = world.sink_model == SinkModel::kTransactions;
  const JobSpec spec{.sink = {.open = [&](const Uri&, const SinkContext& context,
                                          const auto&) { return OpenSink(world, context); }},
                     .options = {.source = {.needs = {.partial_commits = is_transactional}},
                                 .encoder = {.updated = true, .key_in_value = true},
                                 .feed = {.resolved = world.Draw(2) * 50ms,
                                          .checkpoint_interval = 10ms + world.Draw(3) * 40ms,
                                          .commit_interval = 10ms},
                                 .job = {.keeps_checkpoints = is_transactional}}};
  Budgets budgets({}, SpillDirectory::Temporary());
  const auto database = MakeDatabase(world);
  const auto state = MakeState(world);
  testing::internal::CaptureStderr();
  JobEnd end;
  do {
    world.Restart();
    JobContext context{*database,
                       {*state, Must(state->Load()).value_or(JobRecord{"0123456789abcdef"})},
                       JobBudgets(budgets)};
    context.run_feed = MakeRunner(world);
    context.sleep = [](Duration, const std::stop_token&) { return Status(); };
    end = RunAttempts(spec, context, nullptr, {});
  } while (world.is_dead() || (!end.status && !end.started && !end.status.error().is_permanent()));
  testing::internal::GetCapturedStderr();
  if (!end.status) return end.status.error().cause;
  return FindViolation(world, Must(state->Load()).value().checkpoint.start);
}

TEST(Simulation, NoSeedLosesRepeatsOrReordersWhatItMayNot) {
  const char* chosen = std::getenv("TIDEMARK_SEED");
  const uint32_t first = chosen == nullptr ? 0 : std::stoul(chosen);
  std::set<std::string> crashes;
  for (uint32_t seed = first; seed < first + (chosen == nullptr ? kSeeds : 1); ++seed) {
    World world(seed, Bug::kNone);
    ASSERT_EQ(Simulate(world), "")
        << "replay it with TIDEMARK_SEED=" << seed << ": " << Join(world.trace, ", ");
    crashes.merge(world.crashes);
  }
  if (chosen != nullptr || kSeeds < 2000) return;
  EXPECT_THAT(crashes,
              IsSupersetOf({"emit / flush", "flush / flush done", "flush done / save",
                            "save / save done", "save done / resolve", "resolve done / resolve",
                            "resolve done / release", "save done / release",
                            // With transactions.
                            "flush done / resolve", "resolve done / commit", "commit / commit done",
                            "commit done / save",
                            // With files.
                            "publish / publish done", "publish done / sync", "sync done / save",
                            "save done / mark", "mark done / sync", "sync done / release"}));
}

TEST(Simulation, ASeedAlwaysRunsTheSameWay) {
  for (uint32_t seed = 0; seed < 12; ++seed) {
    World first(seed, Bug::kNone);
    World second(seed, Bug::kNone);
    Simulate(first);
    Simulate(second);
    EXPECT_EQ(first.trace, second.trace);
    EXPECT_EQ(first.partitions, second.partitions);
    EXPECT_EQ(first.files, second.files);
  }
}

TEST(Simulation, CatchesEachPlantedBugAsALoss) {
  for (const Bug bug : {Bug::kEarlyCheckpoint, Bug::kRestartedScan, Bug::kScanDoneBeforeFlush,
                        Bug::kSkippedCheck, Bug::kKeptChangedKeys, Bug::kEarlySnapshot}) {
    bool is_caught = false;
    for (uint32_t seed = 0; seed < 1000 && !is_caught; ++seed) {
      World world(seed, bug);
      is_caught = Simulate(world).starts_with("lost");
    }
    EXPECT_TRUE(is_caught) << static_cast<int>(bug);
  }
}

}  // namespace
}  // namespace tidemark::simulation
