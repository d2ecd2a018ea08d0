#pragma once

#include <functional>
#include <optional>

#include "sink/kafka/client.h"

namespace tidemark::kafka {

// The transactions of one producer, which outlives this. After an error, discard both.
class Transactions {
 public:
  Transactions(Client& client, const Config& config, OnTrouble on_stall);
  Transactions(const Transactions&) = delete;
  // Tries to abort, since an open transaction holds up the consumers of its partitions.
  ~Transactions();

  // Once it returns, no earlier producer with this id has a transaction open, or can commit one.
  Status Fence(const std::stop_token& stop);

  // Does nothing while one is open.
  Status Begin();
  // After an error or a stop, it may have committed all the same.
  Status Commit(const std::stop_token& stop);

  // Fails if the producer can send no more.
  Status Check() const;

 private:
  using Call = rd_kafka_error_t*(rd_kafka_t*, int timeout_ms);

  Status Await(Call* call, std::string_view action, const std::stop_token& stop);
  Error ErrorOf(rd_kafka_resp_err_t code, std::string_view reason) const;

  Client& client_;
  const std::string id_;
  const Duration timeout_;
  const OnTrouble on_stall_;
  std::optional<Instant> opened_;
};

}  // namespace tidemark::kafka
