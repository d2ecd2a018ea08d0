#include "sink/kafka/record.h"

#include <fmt/core.h>

#include "base/text.h"
#include "row/message.h"

namespace tidemark::kafka {

rd_kafka_message_t MessageOf(rd_kafka_topic_t* topic, int partition, const Record& record,
                             void* opaque) {
  const auto data = [](std::string_view bytes, bool is_empty) {
    return const_cast<char*>(is_empty ? "" : bytes.empty() ? nullptr : bytes.data());
  };
  return {.rkt = topic,
          .partition = partition,
          .payload = data(record.value, record.has_empty_value),
          .len = record.value.size(),
          .key = data(record.key, record.has_empty_key),
          .key_len = record.key.size(),
          ._private = opaque};
}

rd_kafka_resp_err_t Enqueue(const Client& client, const Config& config, rd_kafka_topic_t* topic,
                            int partition, const Record& record, void* opaque) {
  const rd_kafka_message_t plain = MessageOf(topic, partition, record, opaque);
  rd_kafka_headers_t* headers = rd_kafka_headers_new(config.headers.size() + 1);
  const auto add = [&](std::string_view name, std::string_view value) {
    rd_kafka_header_add(headers, name.data(), std::ssize(name), value.data(), std::ssize(value));
  };
  for (const auto& [name, value] : config.headers) add(name, value);
  if (!record.table.empty()) add(kTableHeader, record.table);
  for (std::string_view rest = record.headers; !rest.empty();) {
    const std::string_view name = TakeHeaderPart(rest);
    add(name, TakeHeaderPart(rest));
  }
  const rd_kafka_resp_err_t code =
      rd_kafka_producev(client.handle(), RD_KAFKA_VTYPE_RKT, topic, RD_KAFKA_VTYPE_PARTITION,
                        partition, RD_KAFKA_VTYPE_MSGFLAGS, RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY,
                        plain.key, plain.key_len, RD_KAFKA_VTYPE_VALUE, plain.payload, plain.len,
                        RD_KAFKA_VTYPE_HEADERS, headers, RD_KAFKA_VTYPE_TIMESTAMP,
                        record.time_millis, RD_KAFKA_VTYPE_OPAQUE, opaque, RD_KAFKA_VTYPE_END);
  if (code != 0) rd_kafka_headers_destroy(headers);  // On success, the message owns the headers.
  return code;
}

Error TooLarge(std::string_view topic, std::string_view key, size_t bytes) {
  return {fmt::format("the message for key {} has {} bytes, more than the Kafka topic {} takes",
                      key, bytes, topic),
          "raise the topic's max.message.bytes, and any kafka. limit that you have set",
          Retry::kAfterRemedy, ErrorKind::kUnfitRow};
}

Error DeliveryError(rd_kafka_resp_err_t code, std::string_view topic, std::string_view key,
                    size_t bytes) {
  if (code == RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE) {
    return TooLarge(topic, Abbreviate(key, 200), bytes);
  }
  const bool is_permanent =
      code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_INVALID_RECORD || code == RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION ||
      code == RD_KAFKA_RESP_ERR_INVALID_REQUIRED_ACKS ||
      code == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP || code == RD_KAFKA_RESP_ERR_POLICY_VIOLATION ||
      code == RD_KAFKA_RESP_ERR_UNSUPPORTED_COMPRESSION_TYPE ||
      code == RD_KAFKA_RESP_ERR_UNSUPPORTED_FOR_MESSAGE_FORMAT ||
      code == RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE;
  return {fmt::format("Kafka did not take {} on topic {}: {}",
                      key.empty() ? "a message with no key" : "key " + Abbreviate(key, 200), topic,
                      rd_kafka_err2str(code)),
          "check the topic's settings, and that this user may write to it",
          is_permanent ? Retry::kAfterRemedy : Retry::kWithBackoff};
}

}  // namespace tidemark::kafka
