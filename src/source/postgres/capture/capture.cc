// A capture's life, and what its feeds ask of it.
#include "source/postgres/capture/capture.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/backoff.h"
#include "base/contained.h"
#include "base/log.h"
#include "source/postgres/capture/gap.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

// A feed that has to wait for the present gives up once the capture has lacked room for this long.
constexpr Duration kFullLogPatience = 10s;

changelog::Log::Options LogOptions(const Capture::Options& options, const char* name,
                                   size_t memory_bytes, std::function<void()> on_work) {
  const CaptureSpace& space = options.space;
  changelog::FileOptions files{.scratch = space.backlog.directory, .space = space.log};
  if (options.directory.empty()) return {files, 2 * kMiB, std::move(on_work)};
  files.directory = options.directory + "/" + name;
  if (space.retention > 0s)
    files.segment_age_max = std::clamp<Duration>(space.retention / 8, 1s, 10min);
  return {files, memory_bytes, std::move(on_work)};
}

}  // namespace

Capture::Capture(Options options)
    : options_(std::move(options)),
      heartbeat_(options_.access.slot, options_.key),
      changes_(LogOptions(options_, "changes", 8 * kMiB, [this] { keeper_.Wake(); })),
      values_(LogOptions(options_, "values", 2 * kMiB, [this] { keeper_.Wake(); })),
      keeper_({options_.access.slot, !options_.directory.empty(), options_.space.retention,
               *options_.space.log, members_, changes_, values_, confirmation_,
               options_.share ? options_.share : [] { return 1.0; }, options_.move}) {}

Result<std::shared_ptr<Capture>> Capture::Open(Options options) {
  std::shared_ptr<Capture> capture(new Capture(std::move(options)));
  TM_TRY(capture->changes_.Load());
  TM_TRY(capture->values_.Load());
  return capture;
}

bool Capture::has_begun() const {
  return changes_.end() || std::ranges::any_of(members_.States(), [](const Member::State& member) {
           return member.interest == nullptr || member.checkpoint;
         });
}

void Capture::Start() {
  const std::lock_guard threads(threads_mutex_);
  std::unique_lock lock(mutex_);
  if (is_stopped_ || thread_.joinable()) return;
  if (request_ == nullptr && has_begun()) request_ = std::make_shared<Request>();
  lock.unlock();
  // A capture that ends with its feed's attempt logs as that feed.
  const std::string context = options_.directory.empty() ? LogContext() : "";
  keeping_ = std::jthread([this, context](const std::stop_token& stop) {
    SetLogContext(context);
    keeper_.Run(stop);
  });
  thread_ = std::jthread([this, context](const std::stop_token& stop) {
    SetLogContext(context);
    Run(stop);
  });
}

void Capture::Stop() {
  const std::lock_guard threads(threads_mutex_);
  {
    // The keeper waits for a try that is starting, and a new slot may take any time.
    const std::lock_guard lock(mutex_);
    is_ending_ = true;
    if (is_starting_) running_->Stop();
  }
  keeping_ = {};
  if (thread_.joinable()) keeper_.Finish();
  thread_ = {};
  fetcher_ = {};
  const Error ended{"the capture has ended with its last job", "", Retry::kNever};
  changes_.SetFailure(ended);
  values_.SetFailure(ended);
  const std::lock_guard lock(mutex_);
  is_stopped_ = true;
  failure_ = ended;
  changed_.notify_all();
}

void Capture::Run(const std::stop_token& stop) {
  Backoff backoff;
  std::string reported;
  for (Instant retry_at = Instant::max(); !stop.stop_requested();) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, std::min(retry_at, MonotonicNow() + kForever),
                        [this] { return request_ != nullptr; });
    if (stop.stop_requested() || is_ending_) return;
    const auto request = request_ ? std::exchange(request_, nullptr) : std::make_shared<Request>();
    ChildStop running(stop);
    running_ = &running;
    is_starting_ = true;
    lock.unlock();

    const Instant begun = MonotonicNow();
    const Error error = Contained([&] { return Stream(*request, running); }).error();
    // Feeds may still read the log, and wait for values.
    (void)Contained([&] {
      if (!stop.stop_requested()) StartFetcher();
      return Status();
    });
    // A try that another request has ended has not failed.
    if (!error.stopped()) {
      access().pool->CloseIdle();
      changes_.SetFailure(error);
    }

    lock.lock();
    const bool has_streamed = std::exchange(is_streaming_, false);
    running_ = nullptr;
    is_starting_ = false;
    request->is_done = true;
    changed_.notify_all();
    if (error.stopped()) continue;
    failure_ = error;
    is_final_ = EndsCapture(error) && (has_streamed || is_final_);
    lock.unlock();

    if (has_streamed) reported.clear();
    if (MonotonicNow() >= begun + Backoff::kMax) backoff.Reset();
    retry_at = options_.directory.empty() || EndsCapture(error)
                   ? Instant::max()
                   : MonotonicNow() + (error.is_permanent() ? Backoff::kMax : backoff.Next());
    // A feed that runs reports the error itself.
    if (std::ranges::none_of(members_.States(), &Member::State::is_attached) &&
        std::exchange(reported, error.cause) != error.cause) {
      LogWarning(error.In(fmt::format("the slot {} is not being read", access().slot)));
    }
  }
}

Status Capture::Try(const std::shared_ptr<Request>& request, const std::stop_token& stop) {
  const bool is_running = [this] {
    const std::lock_guard threads(threads_mutex_);
    return thread_.joinable();
  }();
  std::unique_lock lock(mutex_);
  const auto is_at_rest = [this] { return is_stopped_ || (!is_starting_ && request_ == nullptr); };
  if (is_running && !changed_.wait(lock, stop, is_at_rest)) return Stopped();
  if (is_stopped_) return *failure_;
  if (stop.stop_requested()) return Stopped();

  const std::shared_ptr<Request> next = request ? request : std::make_shared<Request>();
  if (next->mends && !is_streaming_)
    next->replaces_slot |= failure_ ? failure_->kind == ErrorKind::kGap : !has_begun();
  if (!next->replaces_slot && !next->rereads) {
    if (is_streaming_) return {};
    if (is_final_) return *failure_;
  }
  if (request_ != nullptr) {  // Another feed is just starting the capture.
    lock.unlock();
    Start();
    return Try(request, stop);
  }
  request_ = next;
  if (running_ != nullptr) running_->Stop();
  changed_.notify_all();
  lock.unlock();
  Start();
  lock.lock();
  if (!changed_.wait(lock, stop, [&] { return next->is_done || is_stopped_; })) return Stopped();
  if (next->refusal) return Gap(*next->refusal);
  return failure_ ? *failure_ : Status();
}

Status Capture::Mend(bool is_forced, const std::stop_token& stop,
                     std::optional<Connection> replication) {
  const auto request = std::make_shared<Request>(true, is_forced);
  request->replication = std::move(replication);
  Status mended = Try(request, stop);
  // The first try may only have found the gap.
  if (!mended && mended.error().kind == ErrorKind::kGap && !request->replaces_slot)
    mended = Try(std::make_shared<Request>(true), stop);
  return mended;
}

Status Capture::Reread(const Position& position, const std::stop_token& stop) {
  if (const std::optional<Error> error = failure(); error && EndsCapture(*error)) return *error;
  if (const Lsn confirmed = confirmation_.lsn(); confirmed > position.lsn) {
    return Gap(fmt::format(
        "the change log lacks what follows the checkpoint at {}, and the slot {} is at {}, ahead "
        "of the checkpoint",
        position.lsn.ToString(), access().slot, confirmed.ToString()));
  }
  const auto request = std::make_shared<Request>();
  request->rereads = position;
  return Try(request, stop);
}

template <typename Condition>
Result<bool> Capture::Await(Condition condition, Duration patience, const std::stop_token& stop) {
  const Instant deadline = MonotonicNow() + patience;
  while (!board_.Await(condition, 50ms, stop)) {
    if (stop.stop_requested()) return Stopped();
    if (const std::optional<Error> error = failure()) return *error;
    if (MonotonicNow() >= deadline) return false;
    if (const std::optional<Error> blockage = keeper_.blockage();
        blockage && changes_.writer_wait() >= kFullLogPatience &&
        MonotonicNow() >= deadline - patience + kFullLogPatience) {
      return *blockage;
    }
  }
  return true;
}

Status Capture::AwaitPresent(Timestamp floor, const std::stop_token& stop) {
  const uint64_t number = heartbeat_.Hasten(floor);
  TM_TRY(Await([&](const Board::Facts& facts) { return facts.passed >= number; }, kForever, stop));
  return {};
}

Result<std::shared_ptr<const Survey>> Capture::AwaitSurvey(Duration patience,
                                                           const std::stop_token& stop) {
  const uint64_t ticket = board_.WantLook();
  heartbeat_.Mark();  // Wakes the recorder.
  TM_ASSIGN(
      const bool has_looked,
      Await([&](const Board::Facts& facts) { return facts.looked >= ticket; }, patience, stop));
  return has_looked ? board_.survey() : nullptr;
}

std::optional<Error> Capture::failure() const {
  const std::lock_guard lock(mutex_);
  return is_starting_ || request_ != nullptr ? std::nullopt : failure_;
}

CaptureView Capture::View() const {
  CaptureView view{.hold = access().slot,
                   .publication = access().publication,
                   .log_bytes = keeper_.BytesFrom(Lsn())};
  std::unique_lock lock(mutex_);
  view.is_reading = is_streaming_;
  view.trouble = failure_;
  lock.unlock();
  if (!view.trouble) view.trouble = keeper_.blockage();
  if (const auto oldest = changes_.oldest()) view.oldest = oldest->mark.time;
  view.newest = changes_.newest().time;
  if (const Standbys server = board_.standbys(); view.is_reading && server.confirmed)
    view.lag_bytes = std::max(server.flushed, *server.confirmed).value - server.confirmed->value;

  for (const Member::State& member : members_.States()) {
    if (member.job_id != 0) view.jobs.push_back(member.job_id);
  }
  std::ranges::sort(view.jobs);
  const Keeper::Holds holds = keeper_.ReadHolds();
  view.holder = holds.job_id;
  if (holds.lowest) view.held_bytes = keeper_.BytesFrom(*holds.lowest);
  return view;
}

}  // namespace tidemark::pg
