#include "feed/feed.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <thread>
#include <variant>

#include "base/contained.h"
#include "base/grace_stop.h"
#include "base/log.h"
#include "feed/metered_sink.h"
#include "feed/sequencer.h"

namespace tidemark {
namespace {

// After a full batch, the sink is left to gather the next one for this long.
constexpr Duration kPatienceForMore = std::chrono::milliseconds(15);

// The last item of a feed: how its source ended, or why an event could not be encoded.
struct End {
  Status status;
};

class Feed {
 public:
  Feed(const FeedLimits& limits, FeedMeter& meter, const std::stop_token& stop)
      : meter_(meter),
        recycler_(limits.recycler),
        buffer_(limits.buffer),
        encoded_(2 * limits.aggregators),
        working_(stop),
        give_up_(stop, limits.stop_grace) {}
  ~Feed() { working_.Stop(); }

  // Starts the threads. The constructor cannot: if one thread fails to start, the destructor has to
  // stop the others.
  void Start(const FeedOptions& options, size_t aggregators, Source& source,
             const EncoderFactory& make_encoder) {
    Spawn([this, &source] { Read(source); });
    for (size_t count = 0; count < aggregators; ++count) {
      Spawn([this, &options, &make_encoder] {
        Aggregate(Aggregator(options, make_encoder(working_.token()), working_.token()));
      });
    }
  }

  Status Deliver(Frontier& frontier, MeteredSink& sink) {
    const std::stop_token give_up = give_up_.token();
    const std::stop_token working = working_.token();
    for (Instant hasten_at = Instant::max(); !working.stop_requested();) {
      auto item = encoded_.Take(std::min(hasten_at, frontier.due()), working);
      if (!item) {
        const Instant now = MonotonicNow();
        if (now >= frontier.due()) hasten_at = Instant();  // For a resolved message.
        TM_TRY(frontier.Tick(now, give_up));
        if (now >= hasten_at && !sink.Hasten()) hasten_at = Instant::max();
      } else if (const auto* end = std::get_if<End>(&*item)) {
        const bool is_final = end->status || (end->status.error().is_permanent() &&
                                              end->status.error().retry == Retry::kNever);
        TM_TRY(frontier.Close(is_final, give_up));
        return end->status;
      } else {
        auto& event = std::get<EncodedEvent>(*item);
        sink.Count(event);
        hasten_at = event.has_more ? MonotonicNow() + kPatienceForMore : Instant();
        const bool has_failed = event.failure.has_value();
        const bool wants_recycling = WantsRecycling(event);
        const Status delivered = frontier.Deliver(std::move(event), MonotonicNow(), give_up);
        if (has_failed) meter_.Enter(Stage::kEncoder);
        TM_TRY(delivered);
        if (wants_recycling && frontier.is_settled()) {
          TM_TRY(frontier.Close(false, give_up));
          return Error{"the feed has memory to free", "", Retry::kWithBackoff, ErrorKind::kRecycle};
        }
      }
      frontier.NoteReturn(MonotonicNow());
    }
    TM_TRY(frontier.Close(false, give_up));
    const std::lock_guard lock(mutex_);
    return fault_.value_or(Stopped());
  }

 private:
  using Item = std::variant<EncodedEvent, End>;

  void Spawn(std::function<void()> work) {
    threads_.emplace_back([this, work = std::move(work), context = LogContext()] {
      Status done = Contained([&] {
        SetLogContext(context);
        work();
        return Status();
      });
      if (done) return;
      const std::lock_guard lock(mutex_);
      if (!fault_) fault_ = std::move(done).error();
      working_.Stop();
    });
  }

  bool WantsRecycling(const EncodedEvent& event) {
    if (!recycler_) return false;
    recycler_->Count(event);
    return recycler_->IsDue();
  }

  void Read(Source& source) {
    Status status = Contained([&] { return source.Run(buffer_, working_.token()); });
    encoded_.Put(buffer_.Close(), End{std::move(status)}, working_.token());
  }

  void Aggregate(Aggregator aggregator) {
    const std::stop_token stop = working_.token();
    while (auto buffered = buffer_.Pop(stop)) {
      const uint64_t sequence = buffered->sequence;
      meter_.CountEncoding(1);
      auto encoded = aggregator.Encode(*std::move(buffered));
      meter_.CountEncoding(-1);
      encoded_.Put(sequence, encoded ? Item(*std::move(encoded)) : End{encoded.error()}, stop);
    }
  }

  FeedMeter& meter_;
  std::optional<Recycler> recycler_;
  std::mutex mutex_;
  std::optional<Error> fault_;  // An exception on one of the threads.
  Buffer buffer_;
  Sequencer<Item> encoded_;
  ChildStop working_;                  // Ends the source and the aggregators.
  GraceStop give_up_;                  // Ends the waits for the sink.
  std::vector<std::jthread> threads_;  // Last: joined before all that they use is destroyed.
};

}  // namespace

Status RunFeed(const FeedOptions& options, const FeedLimits& limits, const Checkpoint& from,
               Source& source, const EncoderFactory& make_encoder, Sink& sink,
               const SaveCheckpoint& save, const std::stop_token& stop) {
  Meters nobody;
  FeedMeter unread(nobody);
  FeedMeter& meter = limits.meter != nullptr ? *limits.meter : unread;
  MeteredSink metered(sink, meter, options);
  Frontier frontier(options, from, source, make_encoder(stop), metered, save);
  Feed feed(limits, meter, stop);
  feed.Start(options, limits.aggregators, source, make_encoder);
  return feed.Deliver(frontier, metered);
}

}  // namespace tidemark
