#include "sink/sql/schema/builder.h"

#include <algorithm>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "sink/sql/schema/reconciler.h"
#include "sink/sql/target.h"

namespace tidemark::mirror {
namespace {

using namespace std::chrono_literals;

constexpr Duration kLookInterval = 1s;
constexpr Duration kStep = 20ms;
constexpr int kRestFactor = 20;  // The source spends at most this part of its time on looks.
constexpr Duration kRetryPauseMax = 5min;
// A target that has had no change for this long has its indexes built the faster way.
constexpr Duration kQuietTime = 5s;
constexpr size_t kIndexLanes = 4;

}  // namespace

// This polls, since a statement that waited for the lock would hold up the holder's concurrent
// index build.
Status LockSchema(pg::Connection& target, const std::string& feed_id) {
  while (true) {
    TM_ASSIGN(const pg::Rows taken,
              target.Query("SELECT pg_try_advisory_lock(hashtext($1))", {"schema " + feed_id}));
    if (taken.Bool(0, 0)) return {};
    TM_TRY(Sleep(kStep, target.stop()));
  }
}

void Builder::Pause() {
  {
    const std::lock_guard lock(mutex_);
    scope_.reset();
    round_.request_stop();
  }
  const std::lock_guard ended(round_mutex_);
}

void Builder::Resume(const Scope& scope, std::optional<Reading> reading) {
  const std::lock_guard lock(mutex_);
  given_ = std::move(reading);
  scope_ = std::make_shared<const Scope>(scope);
  if (thread_.joinable()) return;
  thread_ = std::jthread([this, context = LogContext()](const std::stop_token& stop) {
    SetLogContext(context);
    Work(stop);
  });
}

void Builder::NoteChanges() {
  changed_at_ = MonotonicNow();
  if (!is_blocking_.exchange(false)) return;
  has_given_way_ = true;
  const std::lock_guard lock(mutex_);
  round_.request_stop();
}

bool Builder::MayBlock() {
  is_blocking_ = true;
  if (!has_given_way_ && MonotonicNow() - changed_at_.load() > kQuietTime) return true;
  is_blocking_ = false;
  return false;
}

void Builder::Work(const std::stop_token& stop) {
  for (Duration rest{}; Sleep(rest, stop);) {
    rest = kStep;
    const std::lock_guard working(round_mutex_);
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const Scope> scope = scope_;
    round_ = {};
    const ChildStop round(stop, round_.get_token());
    if (scope == nullptr) continue;
    if (std::exchange(read_for_, scope) != scope) {
      stamp_.clear();
      pending_ = std::exchange(given_, std::nullopt);
    }
    lock.unlock();
    const Status done = Contained([&]() -> Status {
      TM_ASSIGN(rest, Round(*scope, round.token()));
      return {};
    });
    is_blocking_ = false;
    if (done) continue;
    stamp_.clear();
    pending_.reset();
    if (done.error().stopped()) continue;
    rest = done.error().is_permanent() ? kLookInterval * 30 : kLookInterval;
    if (done.error().is_permanent() && warned_.insert(done.error().cause).second)
      LogWarning(done.error().In("the source's DDL is not followed for now"));
  }
}

Result<Duration> Builder::Round(const Scope& scope, const std::stop_token& stop) {
  if (pending_) {
    if (resolved_nanos_ < pending_->taken().wall_nanos) return kStep;
    TM_TRY(Apply(scope, stop));
    pending_.reset();
    return kStep;
  }
  const Instant start = MonotonicNow();
  pg::Connection source = source_->Attach(pg::PoolUse::kQuery, stop);
  const auto rest = [&] { return (source.WorkClock() - start) * kRestFactor; };
  TM_ASSIGN(std::string stamp, ReadSchemaStamp(source));
  const bool is_new = std::exchange(stamp_, stamp) != stamp;
  if (!is_new && start < retry_at_) return std::max(kLookInterval, rest());
  if (start < read_due_) {
    stamp_.clear();
    return read_due_ - start;
  }
  if (is_new) retry_pause_ = {};
  TM_ASSIGN(pending_, Reading::Take(source, scope, Reading::Side::kSource, kWhole));
  read_due_ = MonotonicNow() + rest();
  return kStep;
}

Result<pg::Connection> Builder::Connect(const std::stop_token& stop) const {
  // Commits need no sync: a later round makes again what a crash of the target has undone.
  TM_ASSIGN(pg::Connection target,
            target::Connect(target_, stop, {kBuilderPatience, "synchronous_commit = off"}));
  // The first setting ends a statement once its connection closes. A server or a role may refuse
  // either setting.
  for (const char* setting :
       {"client_connection_check_interval = '100ms'", "session_replication_role = replica"}) {
    const Status set = target.Set({setting});
    if (!set && !set.error().is_permanent()) return set.error();
  }
  return target;
}

// Makes several indexes at once. What fails here is left to the reconciler, which reports it.
bool Builder::MakeIndexes(const Scope& scope, const std::vector<const Object*>& indexes,
                          const std::stop_token& stop) const {
  std::atomic<size_t> next = 0;
  std::atomic<bool> has_made = false;
  const auto work = [&]() -> Status {
    TM_ASSIGN(pg::Connection target, Connect(stop));
    Editor editor(target, feed_id_, scope);
    for (size_t own = next++; own < indexes.size(); own = next++) {
      const Object& index = *indexes[own];
      TM_ASSIGN(const bool is_made, editor.Try([&]() -> Status {
        TM_TRY(editor.Run(index.create));
        return editor.Note(index, index.key, true);
      }));
      if (is_made) has_made = true;
    }
    return {};
  };
  std::vector<std::jthread> lanes(std::min(indexes.size(), kIndexLanes));
  for (std::jthread& lane : lanes) {
    lane = std::jthread([&, context = LogContext()] {
      SetLogContext(context);
      (void)Contained(work);
    });
  }
  lanes.clear();
  return has_made;
}

Status Builder::Apply(const Scope& scope, const std::stop_token& stop) {
  TM_ASSIGN(pg::Connection target, Connect(stop));
  Editor editor(target, feed_id_, scope);
  if (scope.is_shared) {
    TM_TRY(editor.Adopt(*pending_, kWhole));
    return {};
  }
  Reconciler::Help help;
  if (!target.is_pooled()) {
    TM_TRY(LockSchema(target, feed_id_));
    help.may_block = std::bind_front(&Builder::MayBlock, this);
    help.make_indexes = [&](const auto& indexes) { return MakeIndexes(scope, indexes, stop); };
  }
  Reconciler reconciler(editor, *pending_, Reconciler::Goal::kRunning, help);
  const Status done = reconciler.Run();
  if (!done || reconciler.has_changed()) ++generation_;
  TM_TRY(done);

  retry_pause_ = std::clamp(retry_pause_ * 2, kLookInterval, kRetryPauseMax);
  retry_at_ = reconciler.failures().empty() ? Instant::max() : MonotonicNow() + retry_pause_;
  // The source may have changed again since the reading, so a first failure means little.
  for (const auto& [label, failure] : reconciler.failures()) {
    if (retry_pause_ > kLookInterval && warned_.insert(label).second)
      LogWarning("the target's {} is not as the source's yet: {}", label, failure.cause);
  }
  return {};
}

}  // namespace tidemark::mirror
