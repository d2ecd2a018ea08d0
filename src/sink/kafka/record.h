#pragma once

#include <string_view>

#include "sink/kafka/client.h"

namespace tidemark::kafka {

inline constexpr std::string_view kTableHeader = "tidemark.topic";

// The parts of one Kafka record. An empty key or value goes as null, unless a flag says otherwise.
struct Record {
  std::string_view key;
  std::string_view value;
  std::string_view headers;
  std::string_view packed_row;
  std::string_view table;   // If not empty, sent in the header kTableHeader.
  int64_t time_millis = 0;  // Zero is now.
  bool has_empty_key = false;
  bool has_empty_value = false;

  size_t bytes() const {
    return key.size() + value.size() + headers.size() +
           (table.empty() ? 0 : kTableHeader.size() + table.size());
  }
};

// Copies `record` into the producer's queue, with the headers of `config`. `held_bytes` comes back
// in the delivery report.
rd_kafka_resp_err_t Enqueue(const Client& client, const Config& config, const TopicHandle& topic,
                            int partition, const Record& record, size_t held_bytes);

Error TooLarge(std::string_view topic, std::string_view key, size_t bytes);
Error DeliveryError(rd_kafka_resp_err_t code, std::string_view topic, std::string_view key,
                    size_t bytes);

}  // namespace tidemark::kafka
