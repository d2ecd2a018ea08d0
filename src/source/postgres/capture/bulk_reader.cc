#include "source/postgres/capture/bulk_reader.h"

#include <algorithm>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "base/wait.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// A worker hands on small parts in memory, and waits while its queue is full. The server keeps a
// snapshot open meanwhile, so after some time the rest of the chunk goes to disk, in large parts.
constexpr uint64_t kPartBytes = 192 * kKiB;
constexpr uint64_t kQueueBytes = 1 * kMiB;
constexpr Duration kChunkPatience = 5s;
constexpr uint64_t kSpilledPartBytes = 16 * kMiB;

// A short chunk's pace is mostly chance, and a return to the stream discards what is read ahead.
constexpr Duration kJudgedTimeMin = 1s;
constexpr Duration kTailPauseMin = 20ms;

}  // namespace

// A copy of a failover slot would not wait for the standbys that the slot itself waits for.
Result<bool> BulkReader::IsWorthStarting(Connection& connection, const std::string& slot,
                                         Lsn from) {
  if (connection.is_pooled()) return false;  // The copy would stay in the pool.
  TM_ASSIGN(const Rows rows,
            connection.Query(R"(
      SELECT backlog >= $3 AND $2 - restart_lsn <= least($4, 8 * backlog)
         AND coalesce(safe_wal_size >= $5, true)
         AND (SELECT current_setting('max_replication_slots')::int - count(*) >= 2
              FROM pg_replication_slots)
         AND coalesce(current_setting('synchronized_standby_slots', true), '') = ''
      FROM pg_replication_slots, (SELECT pg_current_wal_flush_lsn() - $2::pg_lsn) log(backlog)
      WHERE slot_name = $1)",
                             {slot, from.ToString(), std::to_string(BulkPlan::kBacklogMin),
                              std::to_string(SlotCopy::kPassedAgainMax),
                              std::to_string(SlotCopy::kSafeLogMin)}));
  if (rows.size() != 1 || !rows.Bool(0, 0)) return false;
  TM_ASSIGN(const auto obstacle, SlotCopy::FindObstacle(connection));
  return !obstacle;
}

BulkReader::BulkReader(const Access& access, const SpillSpace& space, Lsn from, const Pace& stream,
                       size_t workers)
    : access_(access),
      space_(space),
      from_(from),
      stream_(stream),
      workers_max_(workers),
      plan_(from, stream) {
  for (size_t number = 0; number < workers; ++number) {
    threads_.emplace_back([this, number, context = LogContext()](const std::stop_token& stop) {
      SetLogContext(context);
      Work(number, stop);
    });
  }
}

BulkReader::~BulkReader() {
  for (std::jthread& thread : threads_) thread.request_stop();
}

Result<std::optional<BulkPart::Message>> BulkReader::Next() {
  while (current_ == nullptr || !current_->has_next()) {
    if (!TakePart()) return std::optional<BulkPart::Message>();
  }
  TM_ASSIGN(const BulkPart::Message message, current_->Next());
  return std::optional(message);
}

bool BulkReader::TakePart() {
  current_.reset();
  const std::lock_guard lock(mutex_);
  for (; !queues_.empty(); queues_.pop_front(), has_room_.notify_all()) {
    Queue& queue = *queues_.front();
    if (queue.parts.empty() && queue.is_whole) continue;
    is_at_tail_ = queue.is_tail;
    if (queue.parts.empty()) return false;
    current_ = std::move(queue.parts.front());
    queue.parts.pop_front();
    queue.bytes -= current_->size();
    if (queue.bytes <= kQueueBytes / 2) has_room_.notify_all();
    return true;
  }
  return false;
}

Status BulkReader::Await(Duration timeout, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  has_part_.wait_for(lock, stop, timeout, [&] {
    if (queues_.empty()) return false;
    const Queue& queue = *queues_.front();
    return !queue.parts.empty() || queue.is_whole || queue.last || queue.is_tail != is_at_tail_;
  });
  return stop.stop_requested() ? Stopped() : Status();
}

std::optional<BulkReader::Outcome> BulkReader::outcome() const {
  const std::lock_guard lock(mutex_);
  if (current_ != nullptr || queues_.empty() || !queues_.front()->parts.empty()) return {};
  return queues_.front()->last;
}

void BulkReader::Work(size_t number, const std::stop_token& stop) {
  Result<SlotCopy> copy = Contained([&] { return Join(number, stop); });
  if (!copy && number > 0) return;
  std::shared_ptr<Queue> queue;  // Of the range that this worker has yet to finish.
  const Result<std::optional<Outcome>> outcome =
      copy ? Contained([&] { return ReadRanges(*copy, queue, stop); }) : copy.error();
  if (outcome && !*outcome) return;
  const std::lock_guard lock(mutex_);
  if (queue == nullptr) queue = queues_.emplace_back(std::make_shared<Queue>());
  queue->last = outcome ? **outcome : Outcome{outcome.error()};
  is_closed_ = true;
  has_part_.notify_all();
}

// The copies are made in turn, so that each sees how many slots the others have left. All exist
// before the first message, after which the slot itself may move on.
Result<SlotCopy> BulkReader::Join(size_t number, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (!has_room_.wait(lock, stop, [&] { return joined_ >= number; }) || joined_ > number)
    return Stopped();
  lock.unlock();
  Result<SlotCopy> copy =
      Contained([&] { return SlotCopy::Make(access_, from_, number == 0, stop); });
  lock.lock();
  joined_ = copy ? number + 1 : workers_max_;
  has_room_.notify_all();
  if (!copy) return copy;
  ++workers_;
  if (!has_room_.wait(lock, stop, [&] { return joined_ == workers_max_; })) return Stopped();
  if (number == 0) {
    LogInfo("catching up in bulk from {}, with {} worker{}", from_.ToString(), workers_,
            workers_ == 1 ? "" : "s");
  }
  return copy;
}

// Returns nothing if this worker is done, and another goes on.
Result<std::optional<BulkReader::Outcome>> BulkReader::ReadRanges(SlotCopy& copy,
                                                                  std::shared_ptr<Queue>& queue,
                                                                  const std::stop_token& stop) {
  for (BulkPlan::Range last{{}, {from_}};;) {
    TM_ASSIGN(const SlotCopy::Place place, copy.ReadPlace());
    if (last.start.value > place.restart.value + SlotCopy::kPassedAgainMax)
      return Error{"a long transaction would slow it down"};
    std::unique_lock lock(mutex_);
    if (is_closed_) return std::nullopt;
    if (!place.is_safe) return Outcome();
    const BulkPlan::Range range = plan_.Next(place.flushed, workers_);
    if (range.ends.empty() && last.ends.back() != plan_.end()) {
      --workers_;
      return std::nullopt;
    }
    queue = queues_.emplace_back(std::make_shared<Queue>());
    if (range.ends.empty()) {
      is_closed_ = queue->is_tail = true;
      has_part_.notify_all();
      lock.unlock();
      if (place.confirmed < range.start) TM_TRY(copy.Advance(range.start));
      TM_TRY(ReadTail(copy, *queue, stop));
      return Outcome();
    }
    lock.unlock();
    // A copy is past the start only by a record that began before it.
    TM_ASSIGN(std::optional<Outcome> verdict,
              ReadRange(copy, range, place.confirmed < range.start, queue, stop));
    if (verdict) return verdict;
    last = range;
  }
}

// Returns an outcome if the stream should take over. `queue` is reset once the range is whole.
Result<std::optional<BulkReader::Outcome>> BulkReader::ReadRange(SlotCopy& copy,
                                                                 const BulkPlan::Range& range,
                                                                 bool advances,
                                                                 std::shared_ptr<Queue>& queue,
                                                                 const std::stop_token& stop) {
  if (!space_.directory->HasSpareRoom(range.ends.back().value - range.start.value))
    return Error{"the disk that holds the spill files is nearly full"};
  std::optional<Outcome> verdict;
  Lsn start = range.start;
  for (const Lsn end : range.ends) {
    if (verdict) return verdict;
    const Chunk chunk{std::exchange(start, end), end, std::exchange(advances, false)};
    TM_ASSIGN(const Pace pace, ReadChunk(copy, chunk, *queue, stop));
    const std::lock_guard lock(mutex_);
    plan_.Note(pace);
    unjudged_ += pace;
    const bool is_slower = unjudged_.time >= kJudgedTimeMin &&
                           std::exchange(unjudged_, {}).IsSlowerThan(stream_, workers_);
    if (is_slower || !pace.is_dense()) verdict = Outcome{{}, is_slower};
  }

  std::unique_lock lock(mutex_);
  const std::shared_ptr<Queue> done = std::exchange(queue, nullptr);
  done->is_whole = true;
  has_part_.notify_all();
  // A worker is never more than one range ahead of the reader.
  const auto is_reached = [&] { return done->parts.empty() || queues_.front() == done; };
  if (!verdict && !has_room_.wait(lock, stop, is_reached)) return Stopped();
  return verdict;
}

// Each poll starts a session of the plugin, which describes its tables again. So the next poll
// waits for the reader, and then about as long as the last one took.
Status BulkReader::ReadTail(SlotCopy& copy, Queue& queue, const std::stop_token& stop) {
  while (true) {
    const Instant start = MonotonicNow();
    TM_ASSIGN(const SlotCopy::Place place, copy.ReadPlace());
    if (!place.is_safe) return {};
    std::unique_lock lock(mutex_);
    const BulkPlan::Range range = plan_.NextOfTail(place.flushed);
    lock.unlock();
    for (const Lsn end : range.ends) TM_TRY(ReadChunk(copy, {range.start, end}, queue, stop));
    const Duration pause = std::clamp<Duration>(MonotonicNow() - start, kTailPauseMin, 250ms);
    lock.lock();
    if (!has_room_.wait(lock, stop, [&] { return queue.parts.empty(); })) return Stopped();
    lock.unlock();
    TM_TRY(Sleep(pause, stop));
  }
}

// The pace leaves out the time that the worker has waited for the reader.
Result<Pace> BulkReader::ReadChunk(SlotCopy& copy, const Chunk& chunk, Queue& queue,
                                   const std::stop_token& stop) {
  const Instant start = MonotonicNow();
  Pace pace{.log_bytes = chunk.end.value - chunk.start.value};
  Duration waited{};
  SlotCopy::Output output{space_, kPartBytes};
  output.take = [&](std::unique_ptr<BulkPart> part) -> Status {
    const Instant now = MonotonicNow();
    std::unique_lock lock(mutex_);
    if (output.part_bytes == kPartBytes &&
        !has_room_.wait_for(lock, stop, kChunkPatience - waited,
                            [&] { return queue.bytes < kQueueBytes; })) {
      output.part_bytes = kSpilledPartBytes;
    }
    waited += MonotonicNow() - now;
    pace.message_bytes += part->size();
    queue.bytes += part->size();
    queue.parts.push_back(std::move(part));
    lock.unlock();
    has_part_.notify_all();
    return stop.stop_requested() ? Stopped() : Status();
  };
  if (chunk.advances) TM_TRY(copy.Advance(chunk.start));
  TM_ASSIGN(pace.messages, copy.Read(chunk.end, output));
  pace.message_bytes -= pace.messages * BulkPart::kRowHeaderBytes;
  pace.time = MonotonicNow() - start - waited;
  return pace;
}

}  // namespace tidemark::pg
