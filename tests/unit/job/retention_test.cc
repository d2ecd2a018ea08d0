#include "job/retention.h"

#include <set>

#include "base/backoff.h"
#include "support/results.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

const JobOptions kLimits{.history_age_max = 100min, .retained_wal_max = 100 * kMiB};

// What the watch says of a running feed that holds each of these in turn, ten seconds apart: a dot
// for nothing, w for a standing warning, W for a new one, and X for the end.
std::string Verdicts(RetentionWatch& watch, std::initializer_list<size_t> megabytes) {
  std::string verdicts;
  Instant now;
  for (const size_t held : megabytes) {
    const auto verdict = watch.Judge(kLimits, {0s, held * kMiB, true}, now += 10s);
    verdicts += verdict.gives_up ? 'X' : verdict.is_news ? 'W' : verdict.warning ? 'w' : '.';
  }
  return verdicts;
}

TEST(RetentionWatch, ARunningFeedAnswersOnlyForWhatItHasNotRead) {
  RetentionWatch watch;
  EXPECT_FALSE(watch.Judge(kLimits, {0s, 500 * kMiB, true, kMiB}, {}).warning);
  EXPECT_TRUE(watch.Judge(kLimits, {0s, 500 * kMiB, false, kMiB}, {}).gives_up);
}

TEST(RetentionWatch, ALimitThatIsPassedAlreadyCannotBeSet) {
  EXPECT_THAT(Said(CheckNewLimits({}, kLimits, {2h})), HasSubstr("2h"));
  EXPECT_THAT(Said(CheckNewLimits({}, kLimits, {0s, 100 * kMiB})), HasSubstr("100MB of log"));
  EXPECT_TRUE(CheckNewLimits({}, kLimits, {1h, kMiB}));
  EXPECT_TRUE(CheckNewLimits(kLimits, kLimits, {2h}));
}

TEST(RetentionWatch, WarnsThreeTimesBeforeItGivesUp) {
  RetentionWatch watch;
  EXPECT_EQ(Verdicts(watch, {0, 49, 50, 60, 75, 89, 90, 99, 100}), "..WwWwWwX");
}

TEST(RetentionWatch, WarnsAgainOnlyAfterTheFeedHasRecovered) {
  RetentionWatch watch;
  EXPECT_EQ(Verdicts(watch, {50, 45, 50, 30, 50}), "W.w.W");
}

TEST(RetentionWatch, SparesAFeedThatItFindsOverTheLimitForAsLongAsThatGains) {
  RetentionWatch gaining;
  EXPECT_EQ(Verdicts(gaining, {300, 310, 200, 150, 110, 20, 100}), "Wwwww.X");
  RetentionWatch losing;
  EXPECT_EQ(Verdicts(losing, {300, 300, 300}), "WwX");
  RetentionWatch blinded;
  EXPECT_EQ(Verdicts(blinded, {10}), ".");
  blinded.NoteUnmeasured();
  EXPECT_EQ(Verdicts(blinded, {300}), "W");
}

TEST(RetentionWatch, AStoppedFeedCannotGainAndTheReasonNamesItsLimit) {
  const auto verdict = RetentionWatch().Judge(kLimits, {101min, kMiB, false}, {});
  EXPECT_TRUE(verdict.gives_up);
  EXPECT_THAT(verdict.warning.value().cause,
              HasSubstr("1h41m of history, and gc_protect_expires_after is 1h40m"));
  EXPECT_FALSE(RetentionWatch().Judge({}, {1000h, 1000 * kMiB, false}, {}).warning);
}

TEST(Backoff, DoublesUpToItsBoundWithJitter) {
  Backoff backoff;
  std::set<Duration> pauses;
  for (Duration bound = Backoff::kMin; pauses.size() < 12;
       bound = std::min(2 * bound, Backoff::kMax)) {
    const Duration pause = backoff.Next();
    ASSERT_GE(pause, bound / 2);
    ASSERT_LE(pause, bound);
    ASSERT_TRUE(pauses.insert(pause).second);
  }
  backoff.Reset();
  EXPECT_LE(backoff.Next(), Backoff::kMin);
}

}  // namespace
}  // namespace tidemark
