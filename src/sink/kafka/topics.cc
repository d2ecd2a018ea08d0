#include "sink/kafka/topics.h"

#include <fmt/core.h>

#include <span>
#include <vector>

#include "base/text.h"
#include "base/wait.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;
using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using Topics = std::map<std::string, TopicInfo>;

constexpr Duration kCreationTimeout = 30s;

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
                    const Properties& settings, const std::stop_token& stop) {
  std::vector<rd_kafka_NewTopic_t*> requests;
  requests.reserve(names.size());
  for (const std::string& name : names) {
    requests.push_back(rd_kafka_NewTopic_new(name.c_str(), -1, -1, nullptr, 0));
    for (const auto& [setting, value] : settings) {
      rd_kafka_NewTopic_set_config(requests.back(), setting.c_str(), value.c_str());
    }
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

// With the default limit in place of a larger one, rows that fit would be refused. So only a broker
// that will never tell is taken to have it.
Status CheckSettingsRead(rd_kafka_resp_err_t code) {
  if (code == 0 || code == RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED ||
      code == RD_KAFKA_RESP_ERR_INVALID_REQUEST || code == RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE ||
      code == RD_KAFKA_RESP_ERR_UNSUPPORTED_VERSION) {
    return {};
  }
  return Error{
      fmt::format("cannot read the settings of Kafka's topics: {}", rd_kafka_err2str(code)),
      "check the brokers", Retry::kWithBackoff};
}

// It asks `broker`, since one that has a topic has its settings too.
Status ReadSettings(const Client& client, int32_t broker, Topics& topics,
                    const std::stop_token& stop) {
  std::vector<rd_kafka_ConfigResource_t*> requests;
  for (const auto& topic : topics) {
    requests.push_back(rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.first.c_str()));
  }
  const Queue queue(rd_kafka_queue_new(client.handle()));
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(client.handle(), RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS));
  if (broker >= 0) rd_kafka_AdminOptions_set_broker(options.get(), broker, nullptr, 0);
  rd_kafka_DescribeConfigs(client.handle(), requests.data(), requests.size(), options.get(),
                           queue.get());
  rd_kafka_ConfigResource_destroy_array(requests.data(), requests.size());

  TM_ASSIGN(const Event answer, AwaitAnswer(queue, kAnswerTimeout, stop));
  TM_TRY(CheckSettingsRead(answer ? rd_kafka_event_error(answer.get())
                                  : RD_KAFKA_RESP_ERR__TIMED_OUT));
  if (rd_kafka_event_error(answer.get()) != 0) return {};
  size_t count = 0;
  const auto** resources = rd_kafka_DescribeConfigs_result_resources(
      rd_kafka_event_DescribeConfigs_result(answer.get()), &count);
  for (const rd_kafka_ConfigResource_t* resource : std::span(resources, count)) {
    TM_TRY(CheckSettingsRead(rd_kafka_ConfigResource_error(resource)));
    size_t entry_count = 0;
    const auto** entries = rd_kafka_ConfigResource_configs(resource, &entry_count);
    for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, entry_count)) {
      const char* value = rd_kafka_ConfigEntry_value(entry);
      if (value == nullptr) continue;
      const std::string_view setting = rd_kafka_ConfigEntry_name(entry);
      TopicInfo& topic = topics[rd_kafka_ConfigResource_name(resource)];
      if (setting == "cleanup.policy") topic.cleanup_policy = value;
      if (setting == "max.message.bytes") {
        topic.batch_bytes_max = ParseNumber<size_t>(value).value_or(kDefaultBatchBytesMax);
      }
    }
  }
  return {};
}

}  // namespace

Result<Topics> EnsureTopics(Client& client, const std::set<std::string>& names,
                            const std::stop_token& stop, const Properties& settings) {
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
      // A broker may not yet have heard of a new topic.
      const Status read = ReadSettings(client, statuses[*names.begin()].leader, topics, stop);
      if (read) return topics;
      if (MonotonicNow() >= deadline) return read.error();
    }
    if (!missing.empty()) TM_TRY(CreateTopics(client, missing, settings, stop));
    TM_TRY(Sleep(50ms, stop));
  }
}

}  // namespace tidemark::kafka
