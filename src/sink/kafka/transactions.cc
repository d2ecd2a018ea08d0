#include "sink/kafka/transactions.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <future>
#include <thread>

#include "base/contained.h"
#include "base/text.h"

namespace tidemark::kafka {
namespace {

constexpr int kAbortMs = 500;

std::atomic<int> calls_running = 0;

}  // namespace

bool HasAbandonedProducer() { return calls_running > 0; }

Transactions::Transactions(std::shared_ptr<Client> client, const Config& config,
                           const SinkContext& context)
    : client_(std::move(client)),
      id_(config.properties.at("transactional.id")),
      timeout_(std::chrono::milliseconds(
          ParseNumber<int>(config.properties.at("transaction.timeout.ms")).value_or(0))),
      on_stall_(context.on_stall),
      is_leased_(context.options.is_leased) {}

Transactions::~Transactions() {
  if (opened_) Failure(rd_kafka_abort_transaction(client_->handle(), kAbortMs)).reset();
}

Status Transactions::Fence(const std::stop_token& stop) {
  return Await(rd_kafka_init_transactions, "start transactions", stop);
}

Status Transactions::Begin() {
  if (opened_) return {};
  if (const Failure failure{rd_kafka_begin_transaction(client_->handle())}) {
    return ErrorOf(rd_kafka_error_code(failure.get()), rd_kafka_error_string(failure.get()));
  }
  opened_ = MonotonicNow();
  return {};
}

Status Transactions::Commit(const std::stop_token& stop) {
  if (!opened_) return {};
  TM_TRY(Await(rd_kafka_commit_transaction, "commit a transaction", stop));
  opened_.reset();
  return {};
}

Status Transactions::Check() const {
  std::array<char, 512> reason{};
  const auto code = rd_kafka_fatal_error(client_->handle(), reason.data(), reason.size());
  return code == 0 ? Status() : ErrorOf(code, reason.data());
}

// librdkafka's transaction calls cannot be interrupted. A call that has timed out must not be
// resumed either: librdkafka can then take one step's result for the next one's, and abort, or
// report a commit that never happened. So each call is made once, on a thread that is left behind
// after a stop.
Status Transactions::Await(Call* call, std::string_view action, const std::stop_token& stop) {
  std::promise<Failure> promise;
  std::future<Failure> ended = promise.get_future();
  std::thread caller([call, client = client_,
                      timeout = std::max<Duration>(timeout_, std::chrono::minutes(1)),
                      promise = std::move(promise)]() mutable {
    promise.set_value(
        Failure(call(client->handle(), static_cast<int>(timeout / std::chrono::milliseconds(1)))));
    client.reset();
    --calls_running;
  });
  ++calls_running;
  if (Status waited = Contained([&] { return WaitFor(ended, action, stop); }); !waited) {
    // Disable the abandoned producer. Otherwise it could still get Kafka's producer epoch, and
    // fence the feed's next producer.
    rd_kafka_test_fatal_error(client_->handle(), RD_KAFKA_RESP_ERR__DESTROY, "it was given up");
    opened_.reset();
    caller.detach();
    return waited;
  }
  caller.join();
  const Failure failure = ended.get();
  if (failure == nullptr) return {};
  TM_TRY(Check());
  return ErrorOf(rd_kafka_error_code(failure.get()), rd_kafka_error_string(failure.get()));
}

Status Transactions::WaitFor(const std::future<Failure>& ended, std::string_view action,
                             const std::stop_token& stop) {
  for (Instant warning_due = MonotonicNow() + kStallWarning;
       ended.wait_for(std::chrono::milliseconds(100)) != std::future_status::ready;) {
    if (stop.stop_requested()) return Stopped();
    client_->Poll(0);
    TM_TRY(client_->RenewToken(stop));
    if (MonotonicNow() < warning_due || !on_stall_) continue;
    warning_due = MonotonicNow() + kStallWarning;
    on_stall_({fmt::format("still waiting for Kafka to {}", action),
               "check the brokers, and that there are transaction.state.log.replication.factor of "
               "them; nothing is lost"});
  }
  return {};
}

Error Transactions::ErrorOf(rd_kafka_resp_err_t code, std::string_view reason) const {
  const bool is_fenced = code == RD_KAFKA_RESP_ERR__FENCED ||
                         code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED ||
                         code == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH;
  // A broker also reports a transaction that has timed out as a fenced producer.
  if (is_fenced && opened_ && MonotonicNow() - *opened_ >= timeout_) {
    return {"a Kafka transaction has timed out",
            "if this recurs, raise kafka.transaction.timeout.ms", Retry::kWithBackoff};
  }
  if (is_fenced && is_leased_) {  // The lease decides which worker goes on.
    return {"Kafka has fenced this worker, since another has started the feed", "",
            Retry::kWithBackoff};
  }
  if (is_fenced) {
    return {fmt::format("Kafka has fenced this feed, since another process has started as {}", id_),
            "run the feed in one place only"};
  }
  const std::string cause = fmt::format("a Kafka transaction has failed: {}", OneLine(reason));
  switch (code) {
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
      return {
          cause,
          "let this user write to the topics, and to transactional ids that start with tidemark-"};
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
      return {
          cause,
          "set kafka.transaction.timeout.ms to at most the broker's transaction.max.timeout.ms"};
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
      return {
          cause,
          "use a broker that has transactions; --cluster and delivery='exactly_once' need them"};
    default:
      return {cause, "", Retry::kWithBackoff};
  }
}

}  // namespace tidemark::kafka
