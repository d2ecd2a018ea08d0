// Where a simulated feed's messages and state go.

#include <utility>

#include "simulation/parts.h"
#include "sink/storage/storage_sink.h"

namespace tidemark::simulation {
namespace {

// It may fail before it has had its effect, or after.
Status Do(World& world, const std::string& name, const std::function<void()>& effect) {
  TM_TRY(world.Step(name));
  effect();
  return world.Step(name + " done");
}

class ModelState final : public StateStore {
 public:
  explicit ModelState(World& world) : world_(world) {}

  Result<std::optional<JobRecord>> Load() override {
    if (world_.state_file.empty()) return std::nullopt;
    TM_ASSIGN(JobRecord record, ParseRecord(world_.state_file));
    return record;
  }
  Status Save(const JobRecord& record) override {
    return Do(world_, "save", [&] { world_.state_file = SerializeRecord(record); });
  }
  Status Remove() override { return {}; }

 private:
  World& world_;
};

// As Kafka: without transactions, what is not flushed arrives in part, and in order.
class PartitionSink final : public Sink, public CheckpointKeeper {
 public:
  explicit PartitionSink(World& world) : world_(world) {}
  ~PartitionSink() override {
    if (is_transactional()) return;
    for (auto& pending : pending_)
      pending.resize(world_.Draw(static_cast<int>(pending.size()) + 1));
    Land();
  }

  std::string Destination() const override { return "partitions"; }
  Status Start(const SinkRun& /*run*/, const std::stop_token& /*stop*/) override {
    return world_.Step("start");
  }

  Status Emit(MessageBatch batch, const std::stop_token& /*stop*/) override {
    for (const Message& message : batch.messages) {
      TM_TRY(world_.Step("emit"));
      pending_[batch.Key(message)[1] % pending_.size()].emplace_back(batch.Value(message));
    }
    return {};
  }

  Status Flush(const std::stop_token& /*stop*/) override {
    return Do(world_, "flush", [this] {
      if (!is_transactional()) Land();
    });
  }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& /*stop*/) override {
    TM_ASSIGN(const std::string message, message_for("t"));
    for (auto& pending : pending_)
      TM_TRY(Do(world_, "resolve", [&] { pending.push_back(message); }));
    return {};
  }

  CheckpointKeeper* keeper() override { return is_transactional() ? this : nullptr; }
  Result<std::optional<std::string>> Recover(const std::string& /*feed_id*/,
                                             const std::stop_token& /*stop*/) override {
    return world_.kept_checkpoint;
  }
  Status Commit(const std::string& checkpoint, Timestamp /*resolved*/, bool /*is_interim*/,
                const std::stop_token& /*stop*/) override {
    return Do(world_, "commit", [&] {
      Land();
      world_.kept_checkpoint = checkpoint;
    });
  }
  bool is_full() const override { return pending_[0].size() > 2; }
  std::string place() const override { return "the model"; }

 private:
  bool is_transactional() const { return world_.sink_model == SinkModel::kTransactions; }

  void Land() {
    for (size_t index = 0; index < pending_.size(); ++index) {
      for (std::string& message : std::exchange(pending_[index], {}))
        world_.partitions[index].push_back(std::move(message));
    }
  }

  World& world_;
  std::vector<std::vector<std::string>> pending_{2};
};

// A name is lost in a crash, perhaps, unless it has been synced.
class ModelVolume final : public Volume {
 public:
  explicit ModelVolume(World& world) : world_(world) {}
  ~ModelVolume() override {
    for (const std::string& name : unsynced_) {
      if (world_.is_dead() && world_.Draw(2) == 0) world_.files.erase(name);
    }
  }

  std::string Name() const override { return "files"; }
  Status Start(const std::string& /*feed_id*/, const std::stop_token& /*stop*/) override {
    return world_.Step("start");
  }
  Result<std::unique_ptr<Draft>> NewDraft() override { return std::make_unique<File>(*this); }
  Status Sync() override {
    return Do(world_, "sync", [this] { unsynced_.clear(); });
  }

 private:
  class File final : public Draft {
   public:
    explicit File(ModelVolume& volume) : volume_(volume) {}

    Result<bool> Write(std::string_view data) override {
      contents_ += data;
      return true;
    }
    Result<bool> Publish(const std::string& name, const std::stop_token& /*stop*/) override {
      bool is_new = false;
      TM_TRY(Do(volume_.world_, name.ends_with("RESOLVED") ? "mark" : "publish", [&] {
        is_new = volume_.world_.files.emplace(name, contents_).second;
        if (is_new) volume_.unsynced_.push_back(name);
      }));
      return is_new;
    }

   private:
    ModelVolume& volume_;
    std::string contents_;
  };

  World& world_;
  std::vector<std::string> unsynced_;
};

// Bug::kEarlyCheckpoint: a flush takes effect only at the sink's next call.
class LateSink final : public Sink {
 public:
  explicit LateSink(std::unique_ptr<Sink> sink) : sink_(std::move(sink)) {}

  std::string Destination() const override { return sink_->Destination(); }
  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    return sink_->Start(run, stop);
  }
  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    TM_TRY(Settle(stop));
    return sink_->Emit(std::move(batch), stop);
  }
  Status Flush(const std::stop_token& stop) override {
    TM_TRY(Settle(stop));
    owes_flush_ = true;
    return {};
  }
  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    TM_TRY(Settle(stop));
    TM_TRY(sink_->EmitResolved(resolved, message_for, stop));
    return sink_->Flush(stop);
  }

 private:
  Status Settle(const std::stop_token& stop) {
    return std::exchange(owes_flush_, false) ? sink_->Flush(stop) : Status();
  }

  const std::unique_ptr<Sink> sink_;
  bool owes_flush_ = false;
};

}  // namespace

std::unique_ptr<StateStore> MakeState(World& world) { return std::make_unique<ModelState>(world); }

Result<std::unique_ptr<Sink>> OpenSink(World& world, const SinkContext& context) {
  if (world.sink_model == SinkModel::kFiles) {
    return MakeStorageSink({.parameters = {{"file_size", "200B"}}}, context,
                           std::make_unique<ModelVolume>(world));
  }
  std::unique_ptr<Sink> sink = std::make_unique<PartitionSink>(world);
  if (world.bug != Bug::kEarlyCheckpoint || sink->keeper() != nullptr) return sink;
  return std::make_unique<LateSink>(std::move(sink));
}

}  // namespace tidemark::simulation
