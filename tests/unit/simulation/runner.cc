#include <deque>

#include "feed/sequencer.h"
#include "simulation/parts.h"

namespace tidemark::simulation {
namespace {

constexpr size_t kAggregators = 3;
constexpr size_t kWindow = 4;
constexpr size_t kEventBytesMax = 2 * kKiB;

// The source pushes to it, and after each push the other stages take some turns. A stage that
// would have to wait loses its turn.
class Pipeline final : public EventWriter {
 public:
  Pipeline(World& world, const FeedOptions& options, const SpillSpace& spill,
           const EncoderFactory& make_encoder, Frontier& frontier)
      : world_(world),
        memory_(world.Draw(3) == 0 ? kEventBytesMax : kMiB),
        buffer_({&memory_, spill, Duration()}),
        frontier_(frontier) {
    while (workers_.size() < kAggregators)
      workers_.push_back({Aggregator(options, make_encoder({}))});
  }

  Status Push(Event event, const std::stop_token& stop) override {
    const size_t used = memory_.used_bytes();
    TM_TRY(buffer_.Push(std::move(event), stop));
    is_spilled_.push_back(memory_.used_bytes() == used);
    ++pushed_;
    for (int turns = world_.Draw(16); turns > 0 && delivered_; --turns) TakeTurn();
    return delivered_ ? Status() : Stopped();
  }

  // As in RunFeed, what the source has yielded is delivered even if it has failed.
  Status Finish(Status source) {
    while (delivered_ && taken_ < pushed_) TakeTurn();
    TM_TRY(delivered_);
    TM_TRY(frontier_.Close(source.has_value(), {}));
    return source;
  }

 private:
  struct Worker {
    Aggregator aggregator;
    uint64_t sequence = 0;
    std::optional<EncodedEvent> encoded;
  };

  void TakeTurn() {
    world_.now += std::chrono::milliseconds(world_.Draw(6));
    const size_t stage = world_.Draw(kAggregators + 1);
    if (stage < kAggregators) return Aggregate(workers_[stage]);
    auto event = encoded_.Take(Instant(), {});
    if (event) ++taken_;
    delivered_ = event ? frontier_.Deliver(*std::move(event), world_.now, {})
                       : frontier_.Tick(world_.now, {});
    frontier_.NoteReturn(world_.now);
  }

  void Aggregate(Worker& worker) {
    if (worker.encoded) {
      if (worker.sequence < taken_ + kWindow)
        encoded_.Put(worker.sequence, *std::exchange(worker.encoded, {}), {});
      return;
    }
    if (is_spilled_.empty() ||
        (is_spilled_.front() && memory_.used_bytes() > 0 && !memory_.HasRoom(kEventBytesMax)))
      return;
    is_spilled_.pop_front();
    BufferedEvent event = buffer_.Pop({}).value();
    worker.sequence = event.sequence;
    worker.encoded = worker.aggregator.Encode(std::move(event)).value();
  }

  World& world_;
  Monitor memory_;
  Buffer buffer_;
  std::deque<bool> is_spilled_;  // For each event in the buffer.
  std::vector<Worker> workers_;
  Sequencer<EncodedEvent> encoded_{kWindow};
  Frontier& frontier_;
  uint64_t pushed_ = 0;
  uint64_t taken_ = 0;
  Status delivered_;
};

}  // namespace

std::function<decltype(RunFeed)> MakeRunner(World& world) {
  return [&world](const FeedOptions& options, const FeedLimits& limits, const Checkpoint& from,
                  Source& source, const EncoderFactory& make_encoder, Sink& sink,
                  const SaveCheckpoint& save, const std::stop_token& stop) {
    Frontier frontier(options, from, source, make_encoder(stop), sink, save);
    Pipeline pipeline(world, options, limits.buffer.spill, make_encoder, frontier);
    return pipeline.Finish(source.Run(pipeline, stop));
  };
}

}  // namespace tidemark::simulation
