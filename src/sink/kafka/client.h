#pragma once

#include <librdkafka/rdkafka.h>

#include <atomic>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "sink/kafka/config.h"

namespace tidemark::kafka {

inline constexpr Duration kStallWarning = std::chrono::seconds(10);

// The deleter for a librdkafka object, which `kDestroy` frees.
template <auto kDestroy>
struct Destroyer {
  template <typename T>
  void operator()(T* object) const {
    kDestroy(object);
  }
};
template <typename T, auto kDestroy>
using Owned = std::unique_ptr<T, Destroyer<kDestroy>>;

using TopicHandle = Owned<rd_kafka_topic_t, rd_kafka_topic_destroy>;

using Queue = Owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;

struct TopicStatus {
  rd_kafka_resp_err_t error = RD_KAFKA_RESP_ERR_NO_ERROR;
  int partitions = 0;
  int32_t leader = -1;  // The broker that leads the first partition.
};

// Owns one librdkafka producer or consumer. Its callbacks run inside Poll, on the caller's thread.
// The commit of a transaction polls too, on the thread that makes that call.
class Client {
 public:
  // Called once for each message, whether it was delivered or has failed.
  using OnDelivery = std::function<void(const rd_kafka_message_t&)>;

  static Result<std::unique_ptr<Client>> Create(const Config& config, OnDelivery on_delivery = {},
                                                rd_kafka_type_t type = RD_KAFKA_PRODUCER);
  ~Client();  // Discards what is not yet delivered.

  rd_kafka_t* handle() const { return handle_.get(); }
  void Poll(int timeout_ms) { rd_kafka_poll(handle(), timeout_ms); }
  // Gets a new OAuth token if the last Poll has asked for one. After a failure, librdkafka asks
  // again.
  Status RenewToken(const std::stop_token& stop);

  Result<TopicHandle> OpenTopic(const std::string& name) const;

  // Asks a broker about the topics that are open. Fails if none answers within `timeout`.
  Result<std::map<std::string, TopicStatus>> FetchTopics(Duration timeout,
                                                         const std::stop_token& stop);

  // The brokers' ids, as of the last FetchTopics.
  const std::vector<int32_t>& broker_ids() const { return broker_ids_; }

  // Returns the most informative problem that the connections have had since the last call, or an
  // empty text.
  std::string TakeProblem();

 private:
  Client() = default;
  void NoteProblem(rd_kafka_resp_err_t code, const char* reason);
  Error Unreachable();

  std::string brokers_;
  std::vector<int32_t> broker_ids_;
  bool uses_scram_ = false;
  std::optional<TokenSource> tokens_;
  std::atomic<bool> needs_token_ = false;
  OnDelivery on_delivery_;
  std::mutex problem_mutex_;
  std::atomic<rd_kafka_resp_err_t> problem_code_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  std::string problem_;
  Owned<rd_kafka_t, rd_kafka_destroy> handle_;
};

// Returns the properties whose values under `config` differ from librdkafka's defaults, by
// librdkafka's own names for them. security.protocol and sasl.mechanisms are always included.
Result<Properties> EffectiveProperties(const Config& config);

}  // namespace tidemark::kafka
