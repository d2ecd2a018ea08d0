#pragma once

#include <map>
#include <optional>

#include "sink/kafka/client.h"

namespace tidemark::kafka {

// Reads the partitions of Kafka topics from their beginnings, without joining a consumer group. For
// one thread.
class Reader {
 public:
  // The views are valid until the next call of Next. A null key or value is empty.
  struct Record {
    std::string_view topic;
    int partition = 0;
    int64_t offset = 0;
    std::string_view key;
    std::string_view value;
    // This is the first record read from its partition, and the broker has removed earlier ones.
    bool is_after_trim = false;
  };

  enum class Scope : uint8_t {
    kCommitted,
    kAll,      // Includes the records of open and of aborted transactions.
    kNothing,  // Starts at the ends, and so only tests the permission to read.
  };

  static Result<std::unique_ptr<Reader>> Open(Config config, Scope scope = Scope::kCommitted);
  Reader(const Reader&) = delete;
  ~Reader();

  // Starts reading the topics' partitions that are not being read yet. Returns each topic's number
  // of partitions, which is zero if the topic does not exist.
  Result<std::map<std::string, int>> Add(const std::vector<std::string>& topics,
                                         const std::stop_token& stop);

  // Returns nothing if no record arrives within 100 ms, or at the end of a partition.
  Result<std::optional<Record>> Next(const std::stop_token& stop);

  // Whether Next has returned all that was written before Add. With kCommitted, the transactions
  // that were open then have to end first.
  bool is_at_ends() const { return unfinished_ == 0; }

 private:
  struct Partition {
    bool has_records = false;
    std::optional<int64_t> end;
    bool is_finished = false;
  };
  struct Topic {
    TopicHandle handle;
    std::vector<Partition> partitions;
  };

  Reader(std::unique_ptr<Client> client, Scope scope)
      : scope_(scope), client_(std::move(client)), queue_(rd_kafka_queue_new(client_->handle())) {}

  const Scope scope_;
  std::unique_ptr<Client> client_;
  std::map<std::string, Topic, std::less<>> topics_;
  Queue queue_;
  Owned<rd_kafka_message_t, rd_kafka_message_destroy> message_;
  size_t unfinished_ = 0;
};

}  // namespace tidemark::kafka
