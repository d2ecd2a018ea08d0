#include <nlohmann/json.hpp>

#include "sink/partition.h"
#include "sink/webhook/lane.h"
#include "sink/webhook/refusal_judge.h"
#include "support/property.h"
#include "support/results.h"

namespace tidemark::webhook {
namespace {

using namespace std::chrono_literals;

const std::string kTopic = "t";

TEST(Partition, IsKafkas) {
  EXPECT_EQ(PartitionOf("[7]", 12), 10);
  EXPECT_EQ(PartitionOf("[8]", 12), 3);
  EXPECT_EQ(PartitionOf(R"(["oslo", 7])", 12), 1);
}

TEST(WebhookLane, WaitsForAFullBatchOrItsTime) {
  const Config config{.messages_max = 2, .linger = 5s};
  Lane lane(config);
  EXPECT_EQ(lane.due(true), Instant::max());
  lane.Push({.value = "1", .topic = &kTopic}, Instant(1s));
  EXPECT_EQ(lane.due(false), Instant(6s));
  EXPECT_EQ(lane.due(true), Instant());
  for (const char* value : {"2", "3"}) lane.Push({.value = value, .topic = &kTopic}, Instant(2s));
  EXPECT_EQ(lane.due(false), Instant());
  EXPECT_EQ(lane.Begin(), R"({"payload":[1,2],"length":2})");
  EXPECT_EQ(lane.due(true), Instant::max());
  lane.Finish();
  EXPECT_EQ(lane.due(false), Instant(7s));
}

TEST(WebhookLane, DeliversEverythingOnceAndInOrderThroughFailures) {
  ForAll([] {
    const Config config{.messages_max = static_cast<size_t>(Draw(1, 9)),
                        .bytes_max = static_cast<size_t>(Draw(1, 20))};
    Lane lane(config);
    int pushed = 0;
    int delivered = 0;
    size_t held = 0;
    for (int step = 0; step < 60 || delivered < pushed; ++step) {
      for (int more = step < 60 ? Draw(0, 3) : 0; more > 0; --more) {
        held += lane.Push(
            {.value = std::to_string(pushed++), .topic = Draw(0, 5) == 5 ? nullptr : &kTopic}, {});
      }
      if (lane.due(true) == Instant::max()) continue;
      const auto body = nlohmann::json::parse(lane.Begin());
      const int fate = step < 60 ? Draw(0, 3) : 0;
      if (fate == 2 && lane.sent_count() > 1) {
        lane.Halve();
      } else if (fate == 3) {
        lane.Postpone({});
      } else {
        for (const auto& value : body.is_object() ? body["payload"] : body)
          ASSERT_EQ(value, delivered++);
        held -= lane.Finish();
      }
    }
    EXPECT_EQ(held, 0);
  });
}

TEST(RefusalJudge, NeedsThirtySecondsAndARequestThatIsTakenBetweenTwoRefusals) {
  RefusalJudge judge(false);
  const Instant first;
  EXPECT_FALSE(judge.Judge(0, first, first + 29s));
  EXPECT_FALSE(judge.TakeProbe());
  for (const bool is_taken : {false, false, true}) {
    EXPECT_FALSE(judge.Judge(0, first, first + 1h));
    EXPECT_EQ(judge.TakeProbe().value_or(Item()).value, R"({"payload":[],"length":0})");
    judge.NoteProbe(is_taken);
  }
  EXPECT_TRUE(judge.Judge(0, first, first + 1h));
}

TEST(RefusalJudge, AsksWithTheLastRowIfNoneWasTakenDuringTheRefusals) {
  RefusalJudge judge(false);
  const std::string topic = "t";
  judge.NoteDelivery(1, {.value = "row", .key = "[1]", .topic = &topic}, Instant());
  EXPECT_FALSE(judge.Judge(0, Instant() + 1s, Instant() + 1min));
  EXPECT_EQ(judge.TakeProbe().value_or(Item()).value, "row");
}

}  // namespace
}  // namespace tidemark::webhook
