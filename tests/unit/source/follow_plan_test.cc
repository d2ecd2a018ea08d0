#include <fmt/core.h>

#include <array>
#include <optional>

#include "source/follow_plan.h"
#include "support/cases.h"
#include "support/fakes.h"
#include "support/results.h"

namespace tidemark {
namespace {

Duration DurationIn(const CaseLine& line, std::string_view name) {
  return Must(ParseDuration(line.Value(name, "0")));
}

class PlanDriver {
 public:
  std::string Run(const CaseLine& line) {
    if (line.verb() == "new") {
      facts_ = {.clock = {100}};
      plan_.emplace(facts_.clock, std::chrono::seconds(1), facts_.now);
    }
    facts_.now += DurationIn(line, "after");
    if (const std::string clock = line.Value("clock"); !clock.empty())
      facts_.clock = {std::stoll(clock)};
    if (line.verb() == "next") return Next(line);
    if (line.verb() == "commit") {
      const bool is_latest = line.Has("latest");
      return plan_->NoteCommit({facts_.now, facts_.clock, is_latest || line.Has("own"), is_latest})
                 ? "read on"
                 : "stop reading";
    }
    EXPECT_EQ(line.verb(), "new");
    return "";
  }

 private:
  std::string Next(const CaseLine& line) {
    constexpr std::array kSteps{"check catalog", "read to marker", "start scans", "resolve",
                                "read stream"};
    facts_.has_pending_changes = line.Has("pending");
    facts_.is_held_back = line.Has("held-back");
    if (line.Has("scanned")) facts_.scanned_at = facts_.clock.Next();
    facts_.catalog_rest = DurationIn(line, "rest");
    const auto [step, timestamp] = plan_->Next(facts_);
    std::string text = kSteps.at(static_cast<size_t>(step));
    if (!timestamp.is_zero()) text += " at " + Short(timestamp);
    if (step != FollowPlan::Step::kReadStream) return text;
    return fmt::format("{} for up to {}ms", text,
                       (plan_->read_deadline() - facts_.now) / std::chrono::milliseconds(1));
  }

  std::optional<FollowPlan> plan_;
  FollowPlan::Facts facts_;
};

TEST(FollowPlan, Cases) {
  PlanDriver driver;
  RunCases("source/follow_plan.txt", [&](const CaseLine& line) { return driver.Run(line); });
}

}  // namespace
}  // namespace tidemark
