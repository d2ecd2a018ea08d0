#pragma once

#include <map>
#include <optional>

#include "sink/kafka/client.h"

namespace tidemark::kafka {

// Reads partitions from their beginnings, in no group.
class Reader {
 public:
  // Its views last until the next call. A null key or value is empty.
  struct Record {
    std::string_view topic;
    int partition = 0;
    int64_t offset = 0;
    std::string_view key;
    std::string_view value;
    bool is_after_trim = false;  // It is the first, and the broker has removed what came before.
  };

  enum class Scope : uint8_t {
    kCommitted,
    kAll,      // Also what is in open and in aborted transactions.
    kNothing,  // It starts at the ends, and so shows only that it may read.
  };

  static Result<std::unique_ptr<Reader>> Open(Config config, Scope scope = Scope::kCommitted);
  Reader(const Reader&) = delete;
  ~Reader();

  // Starts on those of the topics' partitions that it does not read yet. Returns how many each has,
  // which is none if the topic does not exist.
  Result<std::map<std::string, int>> Add(const std::vector<std::string>& topics,
                                         const std::stop_token& stop);

  // Nothing if no record has come within a moment.
  Result<std::optional<Record>> Next(const std::stop_token& stop);

  // Whether Next has given all that was written before Add. That waits for the
  // transactions that were open then.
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
