#include "feed/feed.h"

#include <atomic>
#include <stdexcept>
#include <thread>

#include "feed/sequencer.h"
#include "support/fakes.h"
#include "support/space.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

TEST(Sequencer, HoldsLaterItemsUntilTheNextHasCome) {
  Sequencer<char> sequencer(2);
  sequencer.Put(1, 'b', {});
  EXPECT_EQ(sequencer.Take(Instant(), {}), std::nullopt);
  sequencer.Put(0, 'a', {});
  EXPECT_EQ(sequencer.Take(Instant(), {}), 'a');
  EXPECT_EQ(sequencer.Take(Instant(), {}), 'b');
}

TEST(Sequencer, AStopDropsAnItemBeyondTheWindow) {
  Sequencer<char> sequencer(2);
  {
    const std::jthread putter([&](const std::stop_token& stop) { sequencer.Put(2, 'c', stop); });
  }
  EXPECT_EQ(sequencer.Take(Instant(), {}), std::nullopt);
}

TEST(Sequencer, OrdersTheItemsOfManyThreads) {
  Sequencer<int> sequencer(3);
  std::atomic<int> next = 0;
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&](const std::stop_token& stop) {
      for (int item = next++; item < 1000; item = next++) sequencer.Put(item, item, stop);
    });
  }
  for (int item = 0; item < 1000; ++item) ASSERT_EQ(sequencer.Take(Instant::max(), {}), item);
}

class Feed : public testing::Test {
 protected:
  Status Run(FakeSource::Script script) {
    FakeSource source(journal_, std::move(script));
    FakeSink sink(journal_);
    sink.on_hasten = on_hasten_;
    return RunFeed(
        options_, limits_, {.start = {10}}, source,
        make_encoder_ ? make_encoder_ : Must(OpenEncoding(encoding_, {}, {}, {})), sink,
        [&](const Checkpoint& saved) { return journal_.Note("save " + Short(saved.frontier)); },
        stop_.get_token());
  }

  // Only a stop or an error ends it.
  static Status Flood(EventWriter& out, const std::stop_token& stop) {
    for (int key = 0;; key += 10) TM_TRY(out.Push({Inserts(20, key, 10)}, stop));
  }

  FeedOptions options_{.resolved = 0s, .checkpoint_interval = 1h};
  EncoderOptions encoding_;
  TestSpace spill_{0, 4 * kMiB};
  Monitor memory_{64 * kKiB};
  FeedLimits limits_{.buffer = {&memory_, spill_, 0s}, .aggregators = 4, .stop_grace = 1h};
  EncoderFactory make_encoder_;
  std::function<bool()> on_hasten_;
  Journal journal_;
  std::stop_source stop_;
};

TEST_F(Feed, HastensAnIdleSinkUntilThatHasSentAll) {
  std::atomic<int> calls = 0;
  on_hasten_ = [&] { return ++calls < 3; };
  Must(Run([&](EventWriter& out, const std::stop_token& stop) -> Status {
    TM_TRY(out.Push({Inserts(20, 0)}, stop));
    while (calls < 3) std::this_thread::yield();
    return {};
  }));
  EXPECT_EQ(calls, 3);
}

TEST_F(Feed, SeveralAggregatorsKeepTheSourcesOrder) {
  int keys = 0;
  Must(Run([&](EventWriter& out, const std::stop_token& stop) -> Status {
    for (int event = 0; event < 300; ++event) {
      const int count = event % 7 == 0 ? 400 : event % 3;  // Small events overtake large ones.
      TM_TRY(out.Push({Inserts(20 + event, keys, count), ResolvedTo(20 + event)}, stop));
      keys += count;
    }
    return Status();
  }));
  const Texts emitted = journal_.Take({"emit"});
  ASSERT_EQ(emitted.size(), keys);
  for (int key = 0; key < keys; ++key)
    ASSERT_EQ(emitted[key], "emit [" + std::to_string(key) + "]");
}

TEST_F(Feed, DeliversAndSavesEverythingBeforeASourcesError) {
  const Error error = ErrorOf(Run([](EventWriter& out, const std::stop_token& stop) -> Status {
    for (const int at : {20, 30, 40}) TM_TRY(out.Push({Inserts(at, at), ResolvedTo(at)}, stop));
    return Status(Error{"lost", "", Retry::kWithBackoff});
  }));
  EXPECT_EQ(error.cause, "lost");
  EXPECT_EQ(error.retry, Retry::kWithBackoff);
  EXPECT_THAT(journal_.Take({"emit", "save"}),
              ElementsAre("emit [20]", "save 20", "emit [30]", "emit [40]", "save 40"));
}

TEST_F(Feed, NothingPassesARowThatCannotBeEncoded) {
  encoding_.envelope = Envelope::kBare;
  const TableVersion reserved = MakeTable("t", {"__crdb__"});
  const Status status = Run([&](EventWriter& out, const std::stop_token& stop) -> Status {
    RowBatch bad;
    bad.Append({Operation::kInsert, {30}, &reserved, CellsOf({"1"})});
    TM_TRY(out.Push({Inserts(20, 1), ResolvedTo(20)}, stop));
    TM_TRY(out.Push({std::move(bad), ResolvedTo(30)}, stop));
    TM_TRY(out.Push({Inserts(40, 2), ResolvedTo(40)}, stop));
    return AwaitStop(stop);
  });
  EXPECT_THAT(Said(status), HasSubstr("__crdb__"));
  EXPECT_THAT(journal_.Take({"emit", "save"}), ElementsAre("emit [1]", "save 20"));
}

TEST_F(Feed, AnExceptionOnAnyOfItsThreadsIsItsErrorWithTheTrueCause) {
  struct Thrower : Encoder {
    Status Encode(const Row& /*row*/, MessageBatch& /*batch*/) override {
      throw std::out_of_range("in an aggregator");
    }
    Result<std::string> EncodeResolved(Timestamp /*resolved*/,
                                       std::string_view /*topic*/) override {
      return "";
    }
  };
  Error error = ErrorOf(Run([](auto&&...) -> Status { throw std::logic_error("in the source"); }));
  EXPECT_THAT(error.cause, HasSubstr("in the source"));
  EXPECT_TRUE(error.is_permanent());

  make_encoder_ = [](const std::stop_token&) { return std::make_unique<Thrower>(); };
  error = ErrorOf(Run(Flood));
  EXPECT_THAT(error.cause, HasSubstr("in an aggregator"));
  EXPECT_TRUE(error.is_permanent());
}

TEST_F(Feed, RecyclingWaitsUntilACheckpointCoversAllThatIsDelivered) {
  limits_.recycler.emplace(1);
  const TableVersion table = MakeTable("t", {"k"});
  const Error error = ErrorOf(Run([&](EventWriter& out, const std::stop_token& stop) -> Status {
    RowBatch changes;
    for (int count = 0; count < 500; ++count) {
      changes.Append({Operation::kDefine, {20}, &table, {}, &table});
    }
    TM_TRY(out.Push({std::move(changes), {.is_partial = true}}, stop));
    TM_TRY(out.Push({Inserts(30, 1), ResolvedTo(20)}, stop));
    TM_TRY(out.Push({{}, ResolvedTo(30)}, stop));
    return AwaitStop(stop);
  }));
  EXPECT_EQ(error.kind, ErrorKind::kRecycle);
  EXPECT_THAT(journal_.Take({"emit", "save"}), ElementsAre("emit [1]", "save 20", "save 30"));
}

TEST_F(Feed, ASinksErrorEndsABusySource) {
  journal_.FailAt("emit [500]");
  EXPECT_EQ(ErrorOf(Run(Flood)).cause, "emit [500] failed");
  EXPECT_EQ(journal_.Take().back(), "emit [500]");
}

TEST_F(Feed, AnIdleFeedStillSavesItsLastProgress) {
  options_.checkpoint_interval = 10ms;
  journal_.react = [&](const std::string& step, const std::stop_token&) {
    if (step == "release 30") stop_.request_stop();
    return Status();
  };
  const Status status = Run([](EventWriter& out, const std::stop_token& stop) -> Status {
    for (const int at : {20, 30}) TM_TRY(out.Push({.progress = ResolvedTo(at)}, stop));
    return AwaitStop(stop);
  });
  EXPECT_TRUE(ErrorOf(status).stopped());
  EXPECT_THAT(journal_.Take({"save"}), ElementsAre("save 20", "save 30"));
}

TEST_F(Feed, AStopSavesWhatWasDelivered) {
  journal_.react = [&](const std::string& step, const std::stop_token& stop) {
    if (step == "emit [30]") stop_.request_stop();
    return stop.stop_requested() ? Status(Stopped()) : Status();
  };
  const Status status = Run([](EventWriter& out, const std::stop_token& stop) -> Status {
    for (const int at : {20, 30, 40}) TM_TRY(out.Push({Inserts(at, at), ResolvedTo(at)}, stop));
    return AwaitStop(stop);
  });
  EXPECT_TRUE(ErrorOf(status).stopped());
  EXPECT_THAT(journal_.Take({"save"}), ElementsAre("save 20", "save 30"));
}

TEST_F(Feed, AStopGivesUpOnAStalledSinkAndSavesNothing) {
  limits_.stop_grace = 1ms;
  journal_.react = [&](const std::string& step, const std::stop_token& stop) {
    if (step != "flush") return Status();
    stop_.request_stop();
    return AwaitStop(stop);
  };
  const Status status = Run([](EventWriter& out, const std::stop_token& stop) -> Status {
    TM_TRY(out.Push({Inserts(15, 1), ResolvedTo(15)}, stop));
    return Flood(out, stop);
  });
  EXPECT_TRUE(ErrorOf(status).stopped());
  EXPECT_THAT(journal_.Take(), ElementsAre("run", "emit [1]", "flush"));
}

}  // namespace
}  // namespace tidemark
