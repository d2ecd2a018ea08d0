#include "job/state_machine.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "support/cases.h"
#include "support/results.h"

namespace tidemark {
namespace {

using Words = std::vector<std::string>;

const Words kJobKinds{"transient", "foreground", "served"};
const Words kJobStates{"running", "paused", "failed", "canceled", "succeeded"};
const Words kJobEvents{"pause",    "resume",  "cancel", "alter",        "rescan",
                       "finished", "stopped", "failed", "failed-pause", "given-up"};
const Words kJobTasks{"deliver", "check sink", "release", "wait", "exit"};

template <typename Enum>
Enum Named(const Words& names, const std::string& name) {
  const auto found = std::ranges::find(names, name);
  EXPECT_NE(found, names.end()) << name;
  return static_cast<Enum>(found - names.begin());
}

TEST(JobStateMachine, Cases) {
  RunCases("job/state_machine.txt", [](const CaseLine& line) {
    const auto kind = Named<JobKind>(kJobKinds, line.words.at(0));
    JobRecord record{.state = Named<JobState>(kJobStates, line.words.at(1)),
                     .released = line.Has("released")};
    if (!line.Has("pending")) record.checkpoint.start = {1};
    if (const std::string event = line.Value("on"); !event.empty()) {
      const auto state = NextState(record, kind, Named<JobEvent>(kJobEvents, event));
      if (!state) return state.error().cause;
      record.state = *state;
    }
    const JobTask task = NextTask(record, kind,
                                  {.is_stopping = line.Has("stopping"),
                                   .is_being_altered = line.Has("altering"),
                                   .has_run = line.Has("ran"),
                                   .has_wrong_sink = line.Has("wrong-sink"),
                                   .has_tried_release = line.Has("tried-release")});
    return fmt::format("{}: {}", kJobStates.at(static_cast<size_t>(record.state)),
                       kJobTasks.at(static_cast<size_t>(task)));
  });
}

TEST(JobStateMachine, AnErrorStaysThroughAPauseAndEndsWithAResume) {
  JobRecord record;
  const Error reason{"no room"};
  EnterState(record, JobState::kFailed, &reason, {10});
  EXPECT_EQ(record.finished, Timestamp{10});
  EnterState(record, JobState::kPaused, nullptr, {20});
  EXPECT_EQ(record, (JobRecord{.state = JobState::kPaused, .error = "no room", .modified = {20}}));
  EnterState(record, JobState::kRunning, nullptr, {30});
  EXPECT_EQ(record, (JobRecord{.modified = {30}, .resumes = 1}));
}

}  // namespace
}  // namespace tidemark
