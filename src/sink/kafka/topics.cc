#include "sink/kafka/topics.h"

#include <fmt/core.h>

#include <span>
#include <vector>

#include "base/text.h"
#include "base/wait.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;
using Queue = Owned<rd_kafka_queue_t, rd_kafka_queue_destroy>;
using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using Topics = std::map<std::string, TopicInfo>;

constexpr Duration kCreationTimeout = 30s;
constexpr size_t kDefaultBatchBytesMax = 1048588;

// Null if no answer comes in time.
Result<Event> AwaitAnswer(const Queue& queue, Duration timeout, const std::stop_token& stop) {
  for (const Instant deadline = MonotonicNow() + timeout; MonotonicNow() < deadline;) {
    if (stop.stop_requested()) return Stopped();
    if (Event event{rd_kafka_queue_poll(queue.get(), 100)}) return event;
  }
  return Event();
}

Error CannotUse(std::string_view topic, std::string_view reason, Retry retry) {
  return {fmt::format("cannot create or use the Kafka topic {}: {}", topic, reason),
          "create it, and let this user describe it and write to it", retry};
}

Status CreateTopics(const Client& client, const std::vector<std::string>& names,
                    const std::stop_token& stop) {
  std::vector<rd_kafka_NewTopic_t*> requests;
  requests.reserve(names.size());
  for (const std::string& name : names) {
    requests.push_back(rd_kafka_NewTopic_new(name.c_str(), -1, -1, nullptr, 0));
  }
  const Queue queue(rd_kafka_queue_new(client.handle()));
  rd_kafka_CreateTopics(client.handle(), requests.data(), requests.size(), nullptr, queue.get());
  rd_kafka_NewTopic_destroy_array(requests.data(), requests.size());

  TM_ASSIGN(const Event answer, AwaitAnswer(queue, kCreationTimeout, stop));
  if (answer == nullptr || rd_kafka_event_error(answer.get()) != 0) {
    return CannotUse(names.front(),
                     answer ? rd_kafka_event_error_string(answer.get()) : "no answer",
                     Retry::kWithBackoff);
  }
  size_t count = 0;
  const auto** results =
      rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer.get()), &count);
  for (const rd_kafka_topic_result_t* result : std::span(results, count)) {
    const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    if (code != 0 && code != RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) {
      return CannotUse(rd_kafka_topic_result_name(result), rd_kafka_err2str(code),
                       Retry::kWithBackoff);
    }
  }
  return {};
}

Status ReadSizeLimits(const Client& client, Topics& topics, const std::stop_token& stop) {
  std::vector<rd_kafka_ConfigResource_t*> requests;
  for (const auto& topic : topics) {
    requests.push_back(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.first.c_str()));
  }
  const Queue queue(rd_kafka_queue_new(client.handle()));
  rd_kafka_DescribeConfigs(client.handle(), requests.data(), requests.size(), nullptr, queue.get());
  rd_kafka_ConfigResource_destroy_array(requests.data(), requests.size());

  TM_ASSIGN(const Event answer, AwaitAnswer(queue, kAnswerTimeout, stop));
  if (answer == nullptr || rd_kafka_event_error(answer.get()) != 0) return {};
  size_t count = 0;
  const auto** resources = rd_kafka_DescribeConfigs_result_resources(
      rd_kafka_event_DescribeConfigs_result(answer.get()), &count);
  for (const rd_kafka_ConfigResource_t* resource : std::span(resources, count)) {
    size_t entry_count = 0;
    const auto** entries = rd_kafka_ConfigResource_configs(resource, &entry_count);
    for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, entry_count)) {
      const char* value = rd_kafka_ConfigEntry_value(entry);
      if (value != nullptr &&
          std::string_view(rd_kafka_ConfigEntry_name(entry)) == "max.message.bytes") {
        topics[rd_kafka_ConfigResource_name(resource)].batch_bytes_max =
            ParseNumber<size_t>(value).value_or(kDefaultBatchBytesMax);
      }
    }
  }
  return {};
}

}  // namespace

Result<Topics> EnsureTopics(Client& client, const std::set<std::string>& names,
                            const std::stop_token& stop) {
  std::vector<TopicHandle> handles;
  for (const std::string& name : names) {
    TM_ASSIGN(handles.emplace_back(), client.OpenTopic(name));
  }
  const Instant deadline = MonotonicNow() + kCreationTimeout;
  for (bool first = true;; first = false) {
    TM_ASSIGN(auto statuses, client.FetchTopics(kAnswerTimeout, stop));
    Topics topics;
    std::vector<std::string> missing;
    for (const std::string& name : names) {
      const TopicStatus& status = statuses[name];
      if (status.error == 0 && status.partitions > 0) {
        topics[name] = {status.partitions, kDefaultBatchBytesMax};
      } else if (status.error == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED) {
        return CannotUse(name, rd_kafka_err2str(status.error), Retry::kAfterRemedy);
      } else if (MonotonicNow() >= deadline) {
        return CannotUse(name, rd_kafka_err2str(status.error), Retry::kWithBackoff);
      } else if (first && status.error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        missing.push_back(name);
      }
    }
    if (topics.size() == names.size()) {
      TM_TRY(ReadSizeLimits(client, topics, stop));
      return topics;
    }
    if (!missing.empty()) TM_TRY(CreateTopics(client, missing, stop));
    TM_TRY(Sleep(50ms, stop));
  }
}

}  // namespace tidemark::kafka
