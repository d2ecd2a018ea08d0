#pragma once

#include <future>
#include <memory>
#include <optional>

#include "sink/kafka/client.h"
#include "sink/sink.h"

namespace tidemark::kafka {

// Runs the transactions of one producer. For one thread. After an error, discard both this object
// and the producer.
class Transactions {
 public:
  Transactions(std::shared_ptr<Client> client, const Config& config, const SinkContext& context);
  Transactions(const Transactions&) = delete;
  // Tries to abort, since an open transaction holds up the consumers of its partitions.
  ~Transactions();

  // After a success, no earlier producer with this id has a transaction open, or can commit one.
  Status Fence(const std::stop_token& stop);

  // Begins a transaction, unless one is open.
  Status Begin();
  // Commits the open transaction, if there is one. All its messages must have been delivered. After
  // an error or a stop, the transaction may have committed all the same.
  Status Commit(const std::stop_token& stop);

  // Fails if the producer can send no more.
  Status Check() const;

 private:
  using Failure = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;
  using Call = rd_kafka_error_t*(rd_kafka_t*, int timeout_ms);

  Status Await(Call* call, std::string_view action, const std::stop_token& stop);
  Status WaitFor(const std::future<Failure>& ended, std::string_view action,
                 const std::stop_token& stop);
  Error ErrorOf(rd_kafka_resp_err_t code, std::string_view reason) const;

  const std::shared_ptr<Client> client_;
  const std::string id_;
  const Duration timeout_;
  const OnTransientError on_stall_;
  const bool is_leased_;
  std::optional<Instant> opened_;
};

// Whether a call that was stopped has left a producer running, on a thread that nobody joins.
bool HasAbandonedProducer();

}  // namespace tidemark::kafka
