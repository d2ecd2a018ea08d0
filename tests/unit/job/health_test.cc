#include "job/health.h"

#include <gtest/gtest.h>

#include "job/record.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

// A job that has one table, keeps up, and has sent nothing lately.
class JobHealth : public testing::Test {
 protected:
  JobHealth() {
    record_.state = JobState::kRunning;
    record_.checkpoint.start = Ago(24h);
    record_.checkpoint.frontier = Ago(1s);
    record_.tables.emplace_back();
  }

  static Timestamp Ago(Duration age) { return {(Duration(1000h) - age).count()}; }

  std::string Summary() const {
    const JobView job{.record = std::make_shared<JobRecord>(record_),
                      .spec = std::make_shared<JobSpec>(),
                      .activity = activity_};
    return HealthOf(job, Ago(0s)).Summary();
  }

  JobRecord record_;
  Activity activity_;
};

TEST_F(JobHealth, MovesOnlyWhileRowsAreDelivered) {
  EXPECT_EQ(Summary(), "is idle");
  activity_.pace.delivered_at = Ago(1s);
  EXPECT_EQ(Summary(), "is moving");
  activity_.pace.delivered_at = Ago(5min);
  EXPECT_EQ(Summary(), "is idle");
}

TEST_F(JobHealth, ALargeLagCountsExceptInAScan) {
  record_.checkpoint.frontier = Ago(9min);
  EXPECT_EQ(Summary(), "is idle");
  record_.checkpoint.frontier = Ago(11min);
  EXPECT_EQ(Summary(), "needs attention: it is far behind");
  activity_.scan.emplace();
  EXPECT_EQ(Summary(), "is moving");
}

TEST_F(JobHealth, DeadLettersAreForgottenOnlyAfterTimeAndADelivery) {
  activity_.pace.dead_letter_at = Ago(10h);
  EXPECT_EQ(Summary(), "needs attention: rows go to the dead letters");
  activity_.pace.delivered_at = Ago(1s);
  EXPECT_EQ(Summary(), "is moving");
  activity_.pace.dead_letter_at = Ago(14min);
  EXPECT_EQ(Summary(), "needs attention: rows go to the dead letters");
}

TEST_F(JobHealth, AnErrorCountsUntilTheFeedMovesAndAStallComesFirst) {
  activity_.trouble = Trouble{{"connection lost", "", Retry::kWithBackoff}};
  EXPECT_EQ(Summary(), "needs attention: it is retrying");
  activity_.pace.stalled_at = Stage::kSource;
  EXPECT_EQ(Summary(), "has stalled at its source");
  activity_.pace.stalled_at.reset();
  activity_.trouble->is_current = false;
  EXPECT_EQ(Summary(), "is idle");
}

TEST_F(JobHealth, AJobThatWasGivenUpAsksForAttentionForADay) {
  record_.state = JobState::kCanceled;
  record_.released = true;
  record_.finished = Ago(23h);
  EXPECT_EQ(Summary(), "is stopped");
  record_.error = "over its limit";
  EXPECT_EQ(Summary(), "needs attention: it was given up");
  record_.finished = Ago(25h);
  EXPECT_EQ(Summary(), "is stopped");
}

}  // namespace
}  // namespace tidemark
