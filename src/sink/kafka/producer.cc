#include "sink/kafka/producer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>

#include "base/text.h"

namespace tidemark::kafka {
namespace {

constexpr size_t kQueueEntryBytes = 256;  // What librdkafka keeps beside a key and a value.
// librdkafka has five requests of 1MB under way to a broker, so a longer queue is no faster.
constexpr size_t kQueueBytesPerBroker = 8 * kMiB;
constexpr size_t kQueueStepBytes = 64 * kKiB;

}  // namespace

Producer::Loan::Loan(Producer& producer, Bytes& bytes) : producer_(producer), bytes_(bytes) {
  producer.lent_ = &producer.NewLot();
}

Producer::Loan::~Loan() {
  Lot& lot = *std::exchange(producer_.lent_, nullptr);
  lot.bytes = std::move(bytes_);
  if (lot.waiting == 0) {
    producer_.lots_.erase(lot.place);
  } else if (lot.charged_bytes < lot.bytes.size()) {  // It keeps records that have arrived too.
    producer_.queued_bytes_ +=
        lot.bytes.size() - std::exchange(lot.charged_bytes, lot.bytes.size());
    producer_.memory_.Resize(producer_.queued_bytes_);
  }
}

Producer::Producer(const Config& config, const SinkContext& context, std::unique_ptr<Client> client,
                   Explain explain)
    : config_(config),
      context_(context),
      explain_(std::move(explain)),
      queue_bytes_max_(kQueueBytesPerBroker *
                       (std::ranges::count(config.properties.at("bootstrap.servers"), ',') + 1)),
      memory_(*context.spill.memory),
      client_(std::move(client)) {}

Status Producer::Connect() {
  TM_ASSIGN(client_, Client::Create(config_, [this](const rd_kafka_message_t& message) {
              if (message.err != 0) {
                NoteFailure(message);
              } else if (message.offset == RD_KAFKA_OFFSET_INVALID) {
                NoteUnconfirmed(message);
              }
              Release(*static_cast<Lot*>(message._private));
            }));
  failure_.reset();
  return {};
}

Status Producer::Fence(const std::stop_token& stop) {
  return transactions_.emplace(client_, config_, context_).Fence(stop);
}

Producer::Lot& Producer::NewLot() {
  const auto place = lots_.emplace(lots_.end());
  place->place = place;
  return *place;
}

void Producer::Release(Lot& lot) {
  if (--lot.waiting > 0) return;
  queued_bytes_ -= std::exchange(lot.charged_bytes, 0);
  if (&lot != lent_) lots_.erase(lot.place);
}

Status Producer::Send(rd_kafka_topic_t* topic, int partition, const Record& record,
                      const std::stop_token& stop) {
  TM_TRY(HandOver(stop));
  size_t bytes = 0;
  TM_TRY(Admit(record, bytes, stop));
  Lot& lot = NewLot();
  lot.waiting = 1;
  queued_bytes_ += lot.charged_bytes = bytes;
  std::optional<Instant> warning_due;
  while (const auto code = Enqueue(*client_, config_, topic, partition, record, &lot)) {
    const Status waited = AwaitRoom(code, topic, record, warning_due, stop);
    if (waited) continue;
    Release(lot);
    return waited;
  }
  return {};
}

Status Producer::Queue(rd_kafka_topic_t* topic, int partition, const Record& record,
                       const std::stop_token& stop) {
  // For a topic that it has forgotten, rd_kafka_produce_batch would add no real partition to the
  // transaction.
  if (!IsPlain(record, config_) || transactions_) return Send(topic, partition, record, stop);
  size_t bytes = 0;
  TM_TRY(Admit(record, bytes, stop));
  if (!kept_back_.empty() && kept_back_.back().rkt != topic) TM_TRY(HandOver(stop));
  ++lent_->waiting;
  lent_->charged_bytes += bytes;
  queued_bytes_ += bytes;
  kept_back_.push_back(MessageOf(topic, partition, record, lent_));
  return {};
}

// Waits for deliveries to make room. A record of any size passes alone.
Status Producer::Admit(const Record& record, size_t& bytes, const std::stop_token& stop) {
  if (transactions_) TM_TRY(transactions_->Begin());
  bytes = kQueueEntryBytes + record.bytes() + HeaderBytesOf(config_);
  if (queued_bytes_ + bytes <= memory_.bytes()) return {};
  Instant warning_due = MonotonicNow() + kStallWarning;
  while (queued_bytes_ > 0) {
    const size_t wanted = queued_bytes_ + bytes + kQueueStepBytes;
    if (wanted <= queue_bytes_max_ && memory_.TryResize(wanted)) return {};
    TM_TRY(HandOver(stop));
    // The linger must not hold up a full queue.
    const bool is_stuck = rd_kafka_poll(client_->handle(), 5) == 0;
    if (is_stuck) rd_kafka_flush(client_->handle(), 10);
    TM_TRY(KeepWaiting(warning_due, stop));
  }
  memory_.Resize(bytes);
  return {};
}

// With one partition for the call, librdkafka would let go of the topic's lock, and could strand
// messages while it learns of the topic again. So each message names its own partition.
Status Producer::HandOver(const std::stop_token& stop) {
  std::optional<Instant> warning_due;
  Status status;
  for (std::span rest(kept_back_); !rest.empty() && status;) {
    rd_kafka_topic_t* const topic = rest.front().rkt;
    const int taken = rd_kafka_produce_batch(topic, RD_KAFKA_PARTITION_UA, RD_KAFKA_MSG_F_PARTITION,
                                             rest.data(), static_cast<int>(rest.size()));
    if (std::cmp_equal(taken, rest.size())) break;
    // A full queue refuses all that follow. Any other refusal ends the attempt.
    rest = {std::ranges::find_if(rest, &rd_kafka_message_t::err), rest.end()};
    const rd_kafka_message_t& refused = rest.front();
    const Record record{{static_cast<const char*>(refused.key), refused.key_len},
                        {static_cast<const char*>(refused.payload), refused.len}};
    status = AwaitRoom(refused.err, topic, record, warning_due, stop);
  }
  kept_back_.clear();
  if (!status && !failure_) failure_ = status.error();  // No later flush may succeed.
  return status;
}

// Succeeds if a record that librdkafka has refused with `code` is worth another try.
Status Producer::AwaitRoom(rd_kafka_resp_err_t code, rd_kafka_topic_t* topic, const Record& record,
                           std::optional<Instant>& warning_due, const std::stop_token& stop) {
  if (code == RD_KAFKA_RESP_ERR__QUEUE_FULL && rd_kafka_outq_len(client_->handle()) == 0) {
    code = RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE;  // The message exceeds the whole queue.
  }
  client_->Poll(100);
  if (code != RD_KAFKA_RESP_ERR__QUEUE_FULL) {
    TM_TRY(Check());
    return DeliveryError(code, rd_kafka_topic_name(topic), KeyLabel(record.key, record.packed_row),
                         record.bytes());
  }
  if (!warning_due) warning_due = MonotonicNow() + kStallWarning;
  return KeepWaiting(*warning_due, stop);
}

Status Producer::Serve(const std::stop_token& stop) {
  TM_TRY(HandOver(stop));
  client_->Poll(0);
  TM_TRY(client_->RenewToken(stop));
  memory_.Resize(queued_bytes_);
  return Check();
}

Status Producer::Drain(const std::stop_token& stop) {
  Instant warning_due = MonotonicNow() + kStallWarning;
  TM_TRY(HandOver(stop));
  client_->Poll(0);
  TM_TRY(client_->RenewToken(stop));
  while (rd_kafka_flush(client_->handle(), 100) != 0) TM_TRY(KeepWaiting(warning_due, stop));
  client_->TakeProblem();
  memory_.Resize(queued_bytes_);
  return Check();  // A flush also succeeds when deliveries have failed.
}

Status Producer::KeepWaiting(Instant& warning_due, const std::stop_token& stop) {
  TM_TRY(Check());
  TM_TRY(client_->RenewToken(stop));
  if (stop.stop_requested()) return Stopped();
  if (MonotonicNow() >= warning_due) {
    warning_due = MonotonicNow() + kStallWarning;
    const std::string problem = client_->TakeProblem();
    if (!context_.on_stall) return {};
    context_.on_stall(
        {fmt::format("still waiting for Kafka to take {} messages{}{}",
                     rd_kafka_outq_len(client_->handle()), problem.empty() ? "" : ": ", problem),
         "check the brokers; nothing is lost"});
  }
  return {};
}

// Records a failed delivery. A permanent failure is never replaced, and no failure is replaced by
// the purge that it has caused.
void Producer::NoteFailure(const rd_kafka_message_t& message) {
  if (failure_ && failure_->retry != Retry::kWithBackoff) return;
  if (failure_ && (message.err == RD_KAFKA_RESP_ERR__PURGE_QUEUE ||
                   message.err == RD_KAFKA_RESP_ERR__PURGE_INFLIGHT)) {
    return;
  }
  std::string key(static_cast<const char*>(message.key), message.key_len);
  if (key.starts_with('\0')) AppendHex(std::exchange(key, "0x"), key);  // Avro
  failure_ = explain_(message, DeliveryError(message.err, rd_kafka_topic_name(message.rkt), key,
                                             message.key_len + message.len));
}

// librdkafka takes a batch for delivered once a later one is, and then has no offset for it.
void Producer::NoteUnconfirmed(const rd_kafka_message_t& message) {
  if (failure_ || rd_kafka_message_status(&message) != RD_KAFKA_MSG_STATUS_PERSISTED) return;
  failure_ = Error{fmt::format("Kafka did not confirm a message on topic {}, but took a later one",
                               rd_kafka_topic_name(message.rkt)),
                   "the next attempt sends both again", Retry::kWithBackoff};
}

Status Producer::Check() const {
  if (transactions_) TM_TRY(transactions_->Check());
  if (failure_ && failure_->is_permanent()) return *failure_;
  std::array<char, 512> reason{};
  if (const auto fatal = rd_kafka_fatal_error(client_->handle(), reason.data(), reason.size());
      fatal == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED) {
    return Error{fmt::format("Kafka refuses this producer: {}", reason.data()),
                 "let this user write to the topics"};
  }
  if (failure_) return *failure_;
  return {};
}

}  // namespace tidemark::kafka
