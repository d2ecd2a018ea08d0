#include "base/monitor.h"

#include <atomic>
#include <thread>

#include "support/space.h"

namespace tidemark {
namespace {

TEST(Monitor, ChargesAReservationUntilItsLastOwnerIsGone) {
  Monitor monitor(100);
  {
    Reservation outer;
    {
      Reservation inner = monitor.Reserve(60, {}).value();
      const Reservation rest = monitor.Reserve(40, {}).value();
      EXPECT_EQ(monitor.used_bytes(), 100);
      EXPECT_FALSE(monitor.Reserve(1, NoWaiting()));
      outer = std::move(inner);
    }
    EXPECT_EQ(monitor.used_bytes(), 60);
  }
  EXPECT_EQ(monitor.used_bytes(), 0);
}

TEST(Monitor, AnOversizedRequestPassesOnlyAlone) {
  Monitor monitor(100);
  std::optional<Reservation> small = monitor.Reserve(1, {});
  EXPECT_FALSE(monitor.Reserve(500, NoWaiting()));
  small.reset();
  const Reservation large = monitor.Reserve(500, NoWaiting()).value();
  EXPECT_FALSE(monitor.Reserve(1, NoWaiting()));
}

TEST(Monitor, SmallRequestsQueueBehindAWaitingLargeOne) {
  Monitor monitor(100);
  std::optional<Reservation> held = monitor.Reserve(10, {});
  std::jthread waiter([&] {
    const auto large = monitor.Reserve(500, {});
    EXPECT_EQ(monitor.used_bytes(), 500);
  });
  while (monitor.Reserve(1, NoWaiting())) std::this_thread::yield();
  EXPECT_EQ(monitor.used_bytes(), 10);
  held.reset();
}

TEST(Monitor, AStopEndsAWaitAndLetsOthersIn) {
  Monitor monitor(100);
  const Reservation held = monitor.Reserve(60, {}).value();
  {
    const std::jthread waiter(
        [&](const std::stop_token& stop) { EXPECT_FALSE(monitor.Reserve(60, stop)); });
    while (monitor.Reserve(1, NoWaiting())) std::this_thread::yield();
  }
  EXPECT_EQ(monitor.used_bytes(), 60);
  EXPECT_TRUE(monitor.Reserve(40, NoWaiting()));
}

TEST(Monitor, HoldsItsLimitBetweenThreads) {
  Monitor monitor(100);
  std::atomic<size_t> held = 0;
  std::vector<std::jthread> threads;
  for (const size_t bytes : {10, 35, 60, 100}) {
    threads.emplace_back([&, bytes] {
      for (int round = 0; round < 300; ++round) {
        const auto reservation = monitor.Reserve(bytes, {});
        EXPECT_LE(held += bytes, 100);
        held -= bytes;
      }
    });
  }
}

TEST(Monitor, EveryLevelCountsAndLimits) {
  Monitor process(100);
  Monitor job(process, 70);
  Monitor stage(job, 50);
  Monitor sibling(job, 50);
  Monitor cousin(process, 100);
  Reservation first(stage);
  Reservation second(sibling);
  Reservation third(cousin);
  EXPECT_FALSE(first.TryResize(51));
  EXPECT_TRUE(first.TryResize(50));
  EXPECT_FALSE(second.TryResize(21));
  EXPECT_TRUE(second.TryResize(20));
  EXPECT_FALSE(third.TryResize(31));
  EXPECT_TRUE(third.TryResize(30));
  EXPECT_EQ(job.used_bytes(), 70);
  EXPECT_EQ(process.used_bytes(), 100);
  EXPECT_TRUE(first.TryResize(10));
  EXPECT_EQ(process.used_bytes(), 60);
}

TEST(Monitor, RelativesCannotTakeAFloorOrKeepAnEmptyStageWaiting) {
  Monitor process(100);
  Monitor stalled(process, 100);
  Monitor healthy(process, 50, 10);
  Reservation hoard(stalled);
  hoard.Resize(500);
  Reservation some(healthy);
  EXPECT_TRUE(some.TryResize(10));
  EXPECT_FALSE(some.TryResize(11));
  some.Resize(0);
  EXPECT_TRUE(healthy.Reserve(40, NoWaiting()));
}

TEST(Monitor, AWaitEndsAtItsDeadline) {
  Monitor monitor(100);
  const auto held = monitor.Reserve(60, {});
  EXPECT_FALSE(monitor.Reserve(60, {}, MonotonicNow()));
  EXPECT_TRUE(monitor.Reserve(40, {}, MonotonicNow()));
}

}  // namespace
}  // namespace tidemark
