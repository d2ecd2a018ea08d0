#pragma once

#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <vector>

#include "sink/kafka/record.h"
#include "sink/kafka/transactions.h"

namespace tidemark::kafka {

// A librdkafka producer whose queue is within the sink's budget, with its transactions if it has
// any. For one thread. After an error, call only Connect, or discard it. The references that it is
// given must outlive it, and it must outlive its topics' handles.
class Producer {
 public:
  // May put another error in the place of a failed delivery's.
  using Explain = std::function<Error(const rd_kafka_message_t& failed, Error error)>;

  // While a loan lasts, Queue may be given records in its `bytes`. At its end the producer takes
  // the bytes, and frees them once those records have arrived.
  class Loan {
   public:
    Loan(Producer& producer, Bytes& bytes);
    Loan(const Loan&) = delete;
    ~Loan();

   private:
    Producer& producer_;
    Bytes& bytes_;
  };

  // `client` serves only for requests, until Connect.
  Producer(const Config& config, const SinkContext& context, std::unique_ptr<Client> client,
           Explain explain);

  Client& client() const { return *client_; }
  bool has_transactions() const { return transactions_.has_value(); }

  // Replaces the client with one for `config` as it is now. The old one must hold no messages.
  Status Connect();
  // See Transactions. After Fence, a transaction begins with its first record.
  Status Fence(const std::stop_token& stop);
  Status Commit(const std::stop_token& stop) { return transactions_->Commit(stop); }
  void Abort() { transactions_.reset(); }

  // Both wait for room, and keep the order within a partition. Send copies the record. Queue
  // need not, and may keep it back until the next call of Send, Serve or Drain.
  Status Send(rd_kafka_topic_t* topic, int partition, const Record& record,
              const std::stop_token& stop);
  Status Queue(rd_kafka_topic_t* topic, int partition, const Record& record,
               const std::stop_token& stop);
  // Takes the reports that have come, without waiting for more.
  Status Serve(const std::stop_token& stop);
  // Ends the linger of all records for a millisecond, or until they have arrived. Returns whether
  // any has not.
  bool Hasten() { return queued_bytes_ > 0 && rd_kafka_flush(client_->handle(), 1) != 0; }
  // Waits until every record has arrived.
  Status Drain(const std::stop_token& stop);

 private:
  // Records that are freed, and leave the budget, together.
  struct Lot {
    Bytes bytes;
    size_t waiting = 0;
    size_t charged_bytes = 0;
    std::list<Lot>::iterator place;
  };

  Lot& NewLot();
  Status Admit(const Record& record, size_t& bytes, const std::stop_token& stop);
  Status HandOver(const std::stop_token& stop);
  Status AwaitRoom(rd_kafka_resp_err_t code, rd_kafka_topic_t* topic, const Record& record,
                   std::optional<Instant>& warning_due, const std::stop_token& stop);
  Status KeepWaiting(Instant& warning_due, const std::stop_token& stop);
  void Release(Lot& lot);
  void NoteFailure(const rd_kafka_message_t& message);
  void NoteUnconfirmed(const rd_kafka_message_t& message);
  Status Check() const;

  const Config& config_;
  const SinkContext& context_;
  const Explain explain_;
  const size_t queue_bytes_max_;
  Reservation memory_;
  size_t queued_bytes_ = 0;
  std::list<Lot> lots_;  // They outlive the client, which reads their bytes.
  Lot* lent_ = nullptr;
  std::vector<rd_kafka_message_t> kept_back_;
  std::optional<Error> failure_;
  std::shared_ptr<Client> client_;
  std::optional<Transactions> transactions_;
};

}  // namespace tidemark::kafka
