#pragma once

#include <algorithm>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <utility>

#include "sink/sink.h"
#include "source/source.h"
#include "support/rows.h"

namespace tidemark {

// Waits until `stop` is stopped, and returns the error for that.
inline Status AwaitStop(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait(lock, stop, [] { return false; });
  return Stopped();
}

// The calls that the fakes have received, in order. For any thread.
class Journal {
 public:
  // Decides the outcome of each step, once that is recorded. Set it before any thread starts.
  std::function<Status(const std::string& step, const std::stop_token&)> react;

  void FailAt(const std::string& failing) {
    react = [failing](const std::string& step, const std::stop_token&) {
      return step == failing ? Status(Error{step + " failed"}) : Status();
    };
  }

  Status Note(const std::string& step, const std::stop_token& stop = {}) {
    {
      const std::lock_guard lock(mutex_);
      steps_.push_back(step);
    }
    return react ? react(step, stop) : Status();
  }

  // Forgets all steps, and returns those that start with one of `prefixes`.
  Texts Take(const Texts& prefixes = {""}) {
    const std::lock_guard lock(mutex_);
    std::erase_if(steps_, [&](const std::string& step) {
      return std::ranges::none_of(prefixes, [&](const auto& p) { return step.starts_with(p); });
    });
    return std::exchange(steps_, {});
  }

 private:
  std::mutex mutex_;
  Texts steps_;
};

// "10" or "10.1"
inline std::string Short(Timestamp timestamp) {
  return std::to_string(timestamp.wall_nanos) +
         (timestamp.logical == 0 ? "" : "." + std::to_string(timestamp.logical));
}

class FakeSink final : public Sink {
 public:
  explicit FakeSink(Journal& journal, std::string destination = "sink")
      : journal_(journal), destination_(std::move(destination)) {}

  std::string Destination() const override { return destination_; }
  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    return journal_.Note("start epoch " + std::to_string(run.epoch), stop);
  }
  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    for (const Message& message : batch.messages) {
      TM_TRY(journal_.Note("emit " + std::string(batch.Key(message)), stop));
    }
    return {};
  }
  bool Hasten() override { return on_hasten && on_hasten(); }
  Status Flush(const std::stop_token& stop) override { return journal_.Note("flush", stop); }
  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    TM_ASSIGN(resolved_message, message_for(""));
    return journal_.Note("resolved " + Short(resolved), stop);
  }
  void SetLowerBound(Timestamp bound) override { lower_bound = bound; }

  bool commits_at_flush() const override { return is_fenced; }
  CheckpointKeeper* keeper() override { return its_keeper; }

  std::function<bool()> on_hasten;
  CheckpointKeeper* its_keeper = nullptr;
  bool is_fenced = false;
  Timestamp lower_bound;
  std::string resolved_message;

 private:
  Journal& journal_;
  const std::string destination_;
};

inline const Span kEverything{"a", "z"};

class FakeSource final : public Source {
 public:
  using Script = std::function<Status(EventWriter& out, const std::stop_token& stop)>;

  explicit FakeSource(Journal& journal, Script script = {}, std::string identity = "database")
      : journal_(journal), script_(std::move(script)), identity_(std::move(identity)) {}

  Result<std::string> Connect(const std::stop_token& stop) override {
    TM_TRY(journal_.Note("connect", stop));
    return identity_;
  }
  Result<SourceSchema> Describe() override { return SourceSchema(); }
  Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                         const std::stop_token& stop) override {
    TM_TRY(journal_.Note("prepare " + Short(from.frontier), stop));
    return std::vector<FeedTable>{{1, {{"shop", "public", "orders"}}, "orders"}};
  }
  Result<std::vector<FeedTable>> TablesAt(const Checkpoint& /*checkpoint*/) override {
    return std::vector<FeedTable>();
  }

  Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& /*change*/,
                              const std::stop_token& stop) override {
    TM_TRY(journal_.Note("retarget", stop));
    return from;
  }
  Span Watched() const override { return kEverything; }
  Status Run(EventWriter& out, const std::stop_token& stop) override {
    TM_TRY(journal_.Note("run", stop));
    return script_(out, stop);
  }
  void Release(const Checkpoint& saved) override {
    (void)journal_.Note("release " + Short(saved.frontier));
  }
  Status Drop(const std::stop_token& stop) override { return journal_.Note("drop", stop); }

 private:
  Journal& journal_;
  const Script script_;
  const std::string identity_;
};

// The first event of a new feed.
inline Progress Created(int64_t start) { return {.start = {start}, .save_now = true}; }

inline Progress ResolvedTo(int64_t nanos, const Span& span = kEverything) {
  return {.resolved = {{span, {nanos}}}};
}

// `count` inserts at `nanos`, with keys that count from `first_key`.
inline RowBatch Inserts(int64_t nanos, int first_key, int count = 1) {
  static const TableVersion kTable = MakeTable("orders", {"id"});
  RowBatch rows;
  for (int key = first_key; key < first_key + count; ++key) {
    rows.Append({Operation::kInsert, {nanos}, &kTable, CellsOf({std::to_string(key)})});
  }
  return rows;
}

}  // namespace tidemark
