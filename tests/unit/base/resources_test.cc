#include <atomic>
#include <thread>
#include <vector>

#include "base/file.h"
#include "base/monitor.h"
#include "base/wait.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

// With this token, a call that would have to wait gives up instead.
std::stop_token NoWaiting() {
  std::stop_source source;
  source.request_stop();
  return source.get_token();
}

TEST(Monitor, ChargesAReservationUntilItsLastOwnerIsGone) {
  Monitor monitor(100);
  {
    Reservation outer;
    {
      Reservation inner = Must(monitor.Reserve(60, {}));
      const Reservation rest = Must(monitor.Reserve(40, {}));
      EXPECT_EQ(monitor.used_bytes(), 100);
      EXPECT_TRUE(ErrorOf(monitor.Reserve(1, NoWaiting())).stopped());
      outer = std::move(inner);
    }
    EXPECT_EQ(monitor.used_bytes(), 60);
  }
  EXPECT_EQ(monitor.used_bytes(), 0);
}

TEST(Monitor, AnOversizedRequestPassesOnlyAlone) {
  Monitor monitor(100);
  std::optional<Reservation> small = Must(monitor.Reserve(1, {}));
  EXPECT_FALSE(monitor.Reserve(500, NoWaiting()));
  small.reset();
  const Reservation large = Must(monitor.Reserve(500, NoWaiting()));
  EXPECT_FALSE(monitor.Reserve(1, NoWaiting()));
}

TEST(Monitor, SmallRequestsQueueBehindAWaitingLargeOne) {
  Monitor monitor(100);
  std::optional<Reservation> held = Must(monitor.Reserve(10, {}));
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
  const Reservation held = Must(monitor.Reserve(60, {}));
  {
    const std::jthread waiter([&](const std::stop_token& stop) {
      EXPECT_TRUE(ErrorOf(monitor.Reserve(60, stop)).stopped());
    });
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

TEST(Wait, AParentsStopEndsAChildsSleep) {
  const std::jthread sleeper([](const std::stop_token& parent) {
    const ChildStop child(parent);
    EXPECT_TRUE(ErrorOf(Sleep(std::chrono::hours(1), child.token())).stopped());
  });
}

TEST(StagedFile, AppearsWholeWhenPublished) {
  const TempDir dir;
  StagedFile file = Must(StagedFile::Create(dir.path(), "owner"));
  Must(file.Write("one "));
  Must(file.Write("two"));
  EXPECT_THAT(dir.Read(), IsEmpty());
  Must(file.Publish(dir / "out"));
  EXPECT_EQ(dir.Read(), (TempDir::Files{{"out", "one two"}}));
}

TEST(StagedFile, LeavesNothingIfNeverPublished) {
  const TempDir dir;
  Must(Must(StagedFile::Create(dir.path(), "owner")).Write("lost"));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(StagedFile, KeepsAFileThatIsThereAlready) {
  const TempDir dir;
  for (const char* text : {"first", "second"}) {
    StagedFile file = Must(StagedFile::Create(dir.path(), "owner"));
    Must(file.Write(text));
    Must(file.Publish(dir / "out"));
  }
  EXPECT_EQ(dir.Read(), (TempDir::Files{{"out", "first"}}));
}

TEST(StagedFile, RemovesOnlyItsOwnersLeftovers) {
  const TempDir dir;
  for (const char* name : {".me-1.tmp", ".meg-1.tmp", "me-1"}) std::ofstream(dir / name) << "x";
  StagedFile::RemoveLeftovers(dir.path(), "me");
  EXPECT_FALSE(std::filesystem::exists(dir / ".me-1.tmp"));
  EXPECT_TRUE(std::filesystem::exists(dir / ".meg-1.tmp"));
  EXPECT_TRUE(std::filesystem::exists(dir / "me-1"));
}

TEST(ReplaceFile, ReplacesTheWholeAndKeepsItPrivate) {
  const TempDir dir;
  EXPECT_EQ(Must(ReadFile(dir / "f")), std::nullopt);
  const std::string large(100'000, 'x');
  Must(ReplaceFile(dir / "f", large));
  EXPECT_EQ(Must(ReadFile(dir / "f")), large);
  Must(ReplaceFile(dir / "f", "short"));
  EXPECT_EQ(dir.Read(), (TempDir::Files{{"f", "short"}}));
  EXPECT_EQ(ModeOf(dir / "f"), 0600);

  Must(RemoveFile(dir / "f"));
  EXPECT_THAT(dir.Read(), IsEmpty());
  EXPECT_TRUE(RemoveFile(dir / "f"));
}

TEST(ReplaceFile, AFailureNamesThePath) {
  const TempDir dir;
  EXPECT_THAT(Said(ReplaceFile(dir / "missing/f", "x")), HasSubstr(dir / "missing/f"));
}

}  // namespace
}  // namespace tidemark
