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

// What the headers of `config` add to each record.
inline size_t HeaderBytesOf(const Config& config) {
  size_t bytes = 0;
  for (const auto& [name, value] : config.headers)
    bytes += name.size() + value.size() + 2 * sizeof(size_t);
  return bytes;
}

// Whether the record is no more than a key and a value.
inline bool IsPlain(const Record& record, const Config& config) {
  return record.headers.empty() && config.headers.empty() && record.table.empty() &&
         record.time_millis == 0;
}
// Points to a plain record's bytes. `opaque` comes back in the delivery report.
rd_kafka_message_t MessageOf(rd_kafka_topic_t* topic, int partition, const Record& record,
                             void* opaque);
// Copies `record` into the producer's queue, with the headers of `config`.
rd_kafka_resp_err_t Enqueue(const Client& client, const Config& config, rd_kafka_topic_t* topic,
                            int partition, const Record& record, void* opaque);

Error TooLarge(std::string_view topic, std::string_view key, size_t bytes);
Error DeliveryError(rd_kafka_resp_err_t code, std::string_view topic, std::string_view key,
                    size_t bytes);

}  // namespace tidemark::kafka
