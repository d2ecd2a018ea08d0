#include "feed/buffer.h"

#include <future>
#include <thread>

#include "support/fakes.h"
#include "support/space.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

Event Numbered(int number) {
  return {Inserts(number, number, number % 5 * 200),
          {.resolved = {{{"a", std::to_string(number)}, {number, 3}}},
           .state = {{"position", std::to_string(number)}, {"", std::string(1, '\0')}},
           .start = {number, 1},
           .save_now = number % 2 == 0}};
}

void ExpectNumbered(const BufferedEvent& popped, int number) {
  const Event expected = Numbered(number);
  const Event& event = popped.event.value();
  EXPECT_EQ(popped.sequence, number);
  EXPECT_EQ(event.rows.size_bytes(), expected.rows.size_bytes());
  RowReader reader;
  int key = number;
  for (size_t offset = 0; const Row* row = reader.Next(event.rows, offset);) {
    ASSERT_EQ(row->cells[0].text, std::to_string(key++));
  }
  EXPECT_EQ(event.progress.resolved, expected.progress.resolved);
  EXPECT_EQ(event.progress.state, expected.progress.state);
  EXPECT_EQ(event.progress.start, expected.progress.start);
  EXPECT_EQ(event.progress.save_now, expected.progress.save_now);
}

class BufferTest : public testing::Test {
 protected:
  // Pushes until the source would have to wait, and returns how many there are.
  int Fill() {
    full_ = {};
    while (buffer_.Push(Numbered(pushed_), full_.get_token())) ++pushed_;
    return pushed_;
  }

  TestSpace spill_{0, 3 * kMiB};
  Monitor memory_{128 * kKiB};
  std::stop_source full_;
  std::string complaint_;
  Buffer buffer_{{&memory_, spill_, 0s, [this](const Error& error) {
                    complaint_ = error.cause;
                    full_.request_stop();
                  }}};
  int pushed_ = 0;
};

TEST_F(BufferTest, FillsMemoryThenDiskThenWaitsAndDrainsInOrder) {
  const int count = Fill();
  EXPECT_THAT(complaint_, HasSubstr("--max-disk"));
  EXPECT_LE(memory_.used_bytes(), 128 * kKiB);
  EXPECT_GT(spill_.disk.used_bytes(), 2 * kMiB);
  EXPECT_LE(spill_.disk.used_bytes(), 3 * kMiB);
  EXPECT_EQ(spill_.Files().size(), 3);

  EXPECT_EQ(buffer_.Close(), count);
  for (int number = 0; number < count; ++number) {
    ExpectNumbered(buffer_.Pop({}).value(), number);
    if (number == count / 2) EXPECT_EQ(spill_.Files().size(), 2);
  }
  EXPECT_FALSE(buffer_.Pop({}));
  EXPECT_THAT(spill_.Files(), IsEmpty());
  EXPECT_EQ(memory_.used_bytes() + spill_.memory.used_bytes() + spill_.disk.used_bytes(), 0);
}

TEST_F(BufferTest, ANewEventNeverOvertakesSpilledOnes) {
  while (spill_.Files().empty()) Must(buffer_.Push(Numbered(pushed_++), {}));
  for (int number = 0; number < 200; ++number) {
    ExpectNumbered(buffer_.Pop({}).value(), number);
    Must(buffer_.Push(Numbered(pushed_++), {}));
  }
}

// Or a mirror would commit half of a transaction.
TEST_F(BufferTest, ASpilledEventStaysPartial) {
  while (spill_.Files().empty()) Must(buffer_.Push(Numbered(pushed_++), {}));
  Must(buffer_.Push({.progress = {.is_partial = true}}, {}));
  for (int number = 0; number < pushed_; ++number) ExpectNumbered(buffer_.Pop({}).value(), number);
  EXPECT_TRUE(buffer_.Pop({}).value().event->progress.is_partial);
}

TEST_F(BufferTest, AnEventsBytesAreHeldUntilItIsDestroyed) {
  Must(buffer_.Push(Numbered(4), {}));
  auto popped = buffer_.Pop({});
  EXPECT_GE(memory_.used_bytes(), Numbered(4).rows.size_bytes());
  popped.reset();
  EXPECT_EQ(memory_.used_bytes(), 0);
}

TEST_F(BufferTest, NothingFollowsADamagedEvent) {
  Fill();
  for (const std::string& path : spill_.Files()) FlipByte(path, 100'000);
  for (int number = 0;; ++number) {
    const BufferedEvent popped = buffer_.Pop({}).value();
    if (popped.event) continue;
    EXPECT_THAT(Said(popped.event), HasSubstr("is damaged"));
    EXPECT_EQ(popped.sequence, number);
    break;
  }
  auto next = std::async([this] { return buffer_.Pop(full_.get_token()).has_value(); });
  EXPECT_FALSE(next.get());
}

TEST(Buffer, WithNoDiskTheSourceWaitsAndNothingIsLost) {
  for (const size_t disk_bytes : {size_t{0}, kMiB}) {
    TestSpace spill(0, disk_bytes);
    Monitor memory(16 * kKiB);  // Less than some events.
    Buffer buffer({&memory, spill, 0s});
    const std::jthread source([&] {
      for (int number = 0; number < 300; ++number) Must(buffer.Push(Numbered(number), {}));
    });
    for (int number = 0; number < 300; ++number) ExpectNumbered(buffer.Pop({}).value(), number);
  }
}

}  // namespace
}  // namespace tidemark
