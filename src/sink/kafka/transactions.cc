#include "sink/kafka/transactions.h"

#include <fmt/format.h>

#include <array>

#include "base/text.h"

namespace tidemark::kafka {
namespace {

using Failure = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;

constexpr int kAttemptMs = 500;  // A call cannot be interrupted, but one that times out resumes.

}  // namespace

Transactions::Transactions(Client& client, const Config& config, OnTrouble on_stall)
    : client_(client),
      id_(config.properties.at("transactional.id")),
      timeout_(std::chrono::milliseconds(
          ParseNumber<int>(config.properties.at("transaction.timeout.ms")).value_or(0))),
      on_stall_(std::move(on_stall)) {}

Transactions::~Transactions() {
  if (opened_) Failure(rd_kafka_abort_transaction(client_.handle(), kAttemptMs)).reset();
}

Status Transactions::Fence(const std::stop_token& stop) {
  return Await(rd_kafka_init_transactions, "start transactions", stop);
}

Status Transactions::Begin() {
  if (opened_) return {};
  if (const Failure failure{rd_kafka_begin_transaction(client_.handle())}) {
    return ErrorOf(rd_kafka_error_code(failure.get()), rd_kafka_error_string(failure.get()));
  }
  opened_ = MonotonicNow();
  return {};
}

Status Transactions::Commit(const std::stop_token& stop) {
  TM_TRY(Await(rd_kafka_commit_transaction, "commit a transaction", stop));
  opened_.reset();
  return {};
}

Status Transactions::Check() const {
  std::array<char, 512> reason{};
  const auto code = rd_kafka_fatal_error(client_.handle(), reason.data(), reason.size());
  return code == 0 ? Status() : ErrorOf(code, reason.data());
}

Status Transactions::Await(Call* call, std::string_view action, const std::stop_token& stop) {
  for (Instant warning_due = MonotonicNow() + kStallWarning;;) {
    const Failure failure(call(client_.handle(), kAttemptMs));
    if (failure == nullptr) return {};
    if (rd_kafka_error_is_retriable(failure.get()) == 0) {
      TM_TRY(Check());
      return ErrorOf(rd_kafka_error_code(failure.get()), rd_kafka_error_string(failure.get()));
    }
    if (stop.stop_requested()) return Stopped();
    client_.Poll(0);
    TM_TRY(client_.RenewToken(stop));
    if (MonotonicNow() < warning_due || !on_stall_) continue;
    warning_due = MonotonicNow() + kStallWarning;
    on_stall_({fmt::format("still waiting for Kafka to {}", action),
               "check the brokers, and that there are transaction.state.log.replication.factor of "
               "them; nothing is lost"});
  }
}

Error Transactions::ErrorOf(rd_kafka_resp_err_t code, std::string_view reason) const {
  const bool is_fenced = code == RD_KAFKA_RESP_ERR__FENCED ||
                         code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED ||
                         code == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH;
  // A broker ends a transaction that has timed out in the same way.
  if (is_fenced && opened_ && MonotonicNow() - *opened_ >= timeout_) {
    return {"a Kafka transaction has timed out",
            "if this recurs, raise kafka.transaction.timeout.ms", Retry::kWithBackoff};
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
      return {cause, "use a broker that has transactions, or remove delivery='exactly_once'"};
    default:
      return {cause, "", Retry::kWithBackoff};
  }
}

}  // namespace tidemark::kafka
