#include "sink/webhook/webhook_sink.h"

#include <fmt/format.h>

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/contained.h"
#include "sink/partition.h"
#include "sink/webhook/lane.h"
#include "sink/webhook/refusal_judge.h"

namespace tidemark {
namespace webhook {
namespace {

using namespace std::chrono_literals;

constexpr int kLanes = 8;
constexpr size_t kProbeLane = kLanes;         // The id of a probe's request, which no lane has.
constexpr size_t kShortQueueMessages = 1024;  // See MessageBatch::is_background.
constexpr Duration kBackoffMax = 30s;
constexpr Duration kRefusalPauseMax = 2s;

// Whether the status says that the request's body is at fault.
bool RefusesBody(const HttpResponse& response) {
  return response.status == 400 || response.status == 413 || response.status == 422;
}

// The answer's body is not quoted, since some servers echo the request's headers in it.
Error ErrorOf(const Result<HttpResponse>& response, const std::string& name) {
  if (!response) return response.error().In("cannot reach the webhook " + name);
  const char* remedy = "check the receiver; nothing is lost";
  if (response->status / 100 == 3) remedy = "redirects are not followed, so give the final URL";
  if (response->status == 401 || response->status == 403) remedy = "check webhook_auth_header";
  return {fmt::format("the webhook {} answers {}", name, response->status), remedy,
          Retry::kWithBackoff};
}

// Posts messages to a webhook. Each key has one lane, and each lane has one request at a time. The
// sink's own thread sends the requests, so that they go on while the feed waits for its source.
class WebhookSink final : public Sink {
 public:
  WebhookSink(Config config, const SinkContext& context)
      : config_(std::move(config)),
        context_(context),
        http_(config_.http),
        memory_(*context.spill.memory) {
    for (int lane = 0; lane < kLanes; ++lane) lanes_.emplace_back(config_);
  }

  std::string Destination() const override { return "the webhook " + config_.name + config_.path; }

  Status Start(const SinkRun& /*run*/, const std::stop_token& /*stop*/) override {
    sender_ = std::jthread([this](const std::stop_token& stop) {
      const Status status = Contained([&] { return Send(stop); });
      const std::lock_guard lock(mutex_);
      if (!status) failure_ = status.error();
      changed_.notify_all();
    });
    return {};
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    std::unique_lock lock(mutex_);
    if (batch.is_background) TM_TRY(Await(lock, stop, [this] { return HasShortQueue(); }));
    // A batch of any size passes alone.
    const size_t bytes = 3 * (batch.bytes.size() + batch.rows.size_bytes());
    TM_TRY(Await(lock, stop,
                 [&] { return held_bytes_ == 0 || memory_.TryResize(held_bytes_ + bytes); }));
    const Instant now = MonotonicNow();
    for (const Message& message : batch.messages) {
      if (message.is_notice) {
        TM_TRY(SendAlone(batch.Value(message), message.table->topic, lock, stop));
        continue;
      }
      const Item item{batch.Value(message), batch.Key(message), batch.PackedRow(message),
                      &message.table->topic};
      // Rows without a key keep their order in one lane.
      const std::string_view order =
          message.table->key.empty() ? std::string_view(*item.topic) : item.key;
      held_bytes_ +=
          lanes_[PartitionOf(order.empty() ? item.value : order, kLanes)].Push(item, now);
    }
    memory_.Resize(held_bytes_);
    http_.Wake();
    return {};
  }

  Status Flush(const std::stop_token& stop) override {
    std::unique_lock lock(mutex_);
    return Await(lock, stop, [&] { return held_bytes_ == 0; });
  }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& /*stop*/) override {
    TM_ASSIGN(const std::string message, message_for(""));
    const std::lock_guard lock(mutex_);
    held_bytes_ += lanes_.front().Push({.value = message}, MonotonicNow());
    http_.Wake();
    return {};
  }

 private:
  // A refused row that the sender has found, for the feed's thread to set aside.
  struct Refused {
    std::string packed_row;
    size_t bytes = 0;
    Error reason;
    size_t held_bytes = 0;
  };

  bool HasShortQueue() const {
    size_t count = 0;
    for (const Lane& lane : lanes_) count += lane.unsent_count();
    return count <= kShortQueueMessages;
  }

  template <typename Condition>
  Status Await(std::unique_lock<std::mutex>& lock, const std::stop_token& stop, Condition holds) {
    while (!failure_ && (!refused_.empty() || !holds())) {
      if (!refused_.empty()) {
        const Refused row = std::move(refused_.front());
        refused_.pop_front();
        lock.unlock();
        const Status done = context_.Refuse({row.packed_row, row.bytes, row.reason}, stop);
        lock.lock();
        TM_TRY(done);
        Release(row.held_bytes);
        continue;
      }
      hurries_ = true;
      http_.Wake();
      const size_t held = held_bytes_;
      changed_.wait(lock, stop,
                    [&] { return failure_ || !refused_.empty() || held_bytes_ != held; });
      if (stop.stop_requested()) return Stopped();
    }
    hurries_ = false;
    if (failure_) return *failure_;
    return {};
  }

  // Sends a notice while no other request is under way.
  Status SendAlone(std::string_view notice, const std::string& topic,
                   std::unique_lock<std::mutex>& lock, const std::stop_token& stop) {
    const auto is_idle = [&] { return held_bytes_ == 0; };
    TM_TRY(Await(lock, stop, is_idle));
    sends_notice_ = true;
    held_bytes_ += lanes_.front().Push({.value = notice, .topic = &topic}, MonotonicNow());
    TM_TRY(Await(lock, stop, is_idle));
    sends_notice_ = false;
    return {};
  }

  void Release(size_t bytes) {
    held_bytes_ -= bytes;
    memory_.Resize(held_bytes_);
    changed_.notify_all();
  }

  Status Send(const std::stop_token& stop) {
    const std::stop_callback wake(stop, [this] { http_.Wake(); });
    for (std::vector<HttpClient::Ended> ended; !stop.stop_requested();) {
      Instant next;
      {
        const std::lock_guard lock(mutex_);
        for (const auto& [lane, response] : ended) TM_TRY(Settle(lane, response));
        // Report the failure only after the pause. The feed would start over at once, which
        // Retry-After forbids too.
        if (exhausted_ && MonotonicNow() >= paused_until_) return *exhausted_;
        next = MonotonicNow() < paused_until_ ? paused_until_ : StartRequests();
      }
      ended = http_.Poll(std::min(next, MonotonicNow() + 1h) - MonotonicNow());
    }
    return {};
  }

  // Starts the requests that are due, and returns when the next one is due.
  Instant StartRequests() {
    // A probe goes alone, so that a row's repeat cannot pass a later version.
    if (!probe_ && std::ranges::none_of(lanes_, &Lane::is_sending)) {
      if (const auto item = judge_.TakeProbe()) {
        probe_.emplace(config_).Push(*item, MonotonicNow());
        http_.Start(kProbeLane,
                    {.url = config_.url, .headers = config_.headers, .body = probe_->Begin()});
      }
    }
    if (probe_) return Instant::max();
    Instant next = exhausted_ ? MonotonicNow() : Instant::max();
    for (size_t lane = 0; lane < lanes_.size() && !exhausted_; ++lane) {
      if (const Instant due = lanes_[lane].due(hurries_); due > MonotonicNow()) {
        next = std::min(next, due);
      } else {
        http_.Start(lane,
                    {.url = config_.url, .headers = config_.headers, .body = lanes_[lane].Begin()});
      }
    }
    return next;
  }

  Status Settle(size_t number, const Result<HttpResponse>& response) {
    const Instant now = MonotonicNow();
    const bool is_taken = response && response->is_ok();
    if (response && !is_taken) paused_until_ = std::max(paused_until_, now + response->retry_after);
    if (number == kProbeLane) {
      probe_.reset();
      judge_.NoteProbe(is_taken);
      if (is_taken) std::ranges::for_each(lanes_, &Lane::Hasten);
      return {};
    }
    Lane& lane = lanes_[number];
    if (is_taken) {
      judge_.NoteDelivery(number, lane.last(), now);
      Release(lane.Finish());
      return {};
    }
    Error error = ErrorOf(response, config_.name);
    const bool is_refused = response && RefusesBody(*response) && lane.first().topic != nullptr;
    if (is_refused) {
      const Instant since = lane.NoteRefusal(now);
      if (lane.sent_count() > 1) {
        lane.Halve();
        return {};
      }
      if (judge_.Judge(number, since, now)) return RefuseFirst(lane, std::move(error));
    }
    const Duration pause =
        std::min(config_.backoff, kBackoffMax) * (1 << std::min<uint64_t>(lane.failures(), 15));
    const uint64_t failures =
        lane.Postpone(now + std::min(pause, is_refused ? kRefusalPauseMax : kBackoffMax));
    if (failures > config_.retries_max && !is_refused && !context_.options.reads_one_snapshot) {
      exhausted_ = std::move(error);
    } else if (context_.on_stall && now >= warning_due_) {
      warning_due_ = now + 10s;
      context_.on_stall(error);
    }
    return {};
  }

  Status RefuseFirst(Lane& lane, Error reason) {
    const Item item = lane.first();
    if (sends_notice_) {
      return Error{
          fmt::format("{} to a truncate or a drop of {}", reason.cause, *item.topic),
          "make the receiver take it, or resume with on_truncate='ignore' or on_drop='ignore'"};
    }
    reason = {fmt::format("{} to the message for key {} of {}, which has {} bytes", reason.cause,
                          KeyLabel(item.key, item.packed_row), *item.topic, item.value.size()),
              "make the receiver take it", Retry::kAfterRemedy, ErrorKind::kUnfitRow};
    if (!context_.set_aside) return SinkContext::WithoutDeadLetters(reason);
    refused_.push_back({std::string(item.packed_row), item.value.size(), std::move(reason)});
    refused_.back().held_bytes = lane.Finish();
    lane.ForgetLimit();
    changed_.notify_all();
    return {};
  }

  const Config config_;
  const SinkContext context_;
  std::deque<Lane> lanes_;  // The lanes hold the requests' bodies, so they outlive `http_`.
  std::optional<Lane> probe_;
  HttpClient http_;

  // Guards the lanes and the members below. Taken once for each batch or request.
  std::mutex mutex_;
  std::condition_variable_any changed_;
  Reservation memory_;
  size_t held_bytes_ = 0;
  bool sends_notice_ = false;
  bool hurries_ = false;
  RefusalJudge judge_{config_.is_csv};
  std::deque<Refused> refused_;
  std::optional<Error> exhausted_;
  std::optional<Error> failure_;
  Instant paused_until_;
  Instant warning_due_;

  std::jthread sender_;  // Last: joined before all that it uses is destroyed.
};

}  // namespace
}  // namespace webhook

// Opening only connects, and sends no request, since a receiver may act on any request.
Result<std::unique_ptr<Sink>> OpenWebhookSink(const Uri& uri, const SinkContext& context,
                                              const std::stop_token& stop) {
  TM_ASSIGN(webhook::Config config,
            webhook::Config::Read(uri, context.options, context.encoding.format));
  const Status reached = HttpClient(config.http).Connect(config.url, stop);
  if (!reached) return reached.error().In("cannot reach the webhook " + config.name);
  return std::make_unique<webhook::WebhookSink>(std::move(config), context);
}

}  // namespace tidemark
