#include <fmt/core.h>

#include <array>
#include <optional>

#include "source/follow_plan.h"
#include "support/cases.h"
#include "support/results.h"

namespace tidemark {
namespace {

Duration DurationIn(const CaseLine& line, std::string_view name) {
  return Must(ParseDuration(line.Value(name, "0")));
}

class PlanDriver {
 public:
  std::string Run(const CaseLine& line) {
    constexpr int64_t kMillisecond = 1'000'000;
    constexpr std::array kSteps{"check catalog", "read to marker", "start scans", "resolve",
                                "read to look"};
    if (line.verb() == "new") {
      facts_ = {.now = Instant(std::chrono::hours(1)), .clock = {100 * kMillisecond}};
      plan_.emplace(facts_.clock, std::chrono::seconds(1));
      return "";
    }
    facts_.now += DurationIn(line, "after");
    if (const std::string clock = line.Value("clock"); !clock.empty())
      facts_.clock = {std::stoll(clock) * kMillisecond};
    facts_.has_look = line.Has("look");
    facts_.has_heartbeat = line.Has("heartbeat");
    facts_.has_pending_changes = line.Has("pending");
    facts_.is_held_back = line.Has("held-back");
    if (line.Has("scanned")) facts_.scanned_at = facts_.clock.Next();
    const auto [step, timestamp] = plan_->Next(facts_);
    const std::string text = kSteps.at(static_cast<size_t>(step));
    return timestamp.is_zero() ? text
                               : fmt::format("{} at {}", text, timestamp.wall_nanos / kMillisecond);
  }

 private:
  std::optional<FollowPlan> plan_;
  FollowPlan::Facts facts_;
};

TEST(FollowPlan, Cases) {
  PlanDriver driver;
  RunCases("source/follow_plan.txt", [&](const CaseLine& line) { return driver.Run(line); });
}

}  // namespace
}  // namespace tidemark
