#include "sink/kafka/topics.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <span>
#include <utility>
#include <vector>

#include "base/text.h"
#include "base/wait.h"

namespace tidemark::kafka {
namespace {

using namespace std::chrono_literals;
using Event = Owned<rd_kafka_event_t, rd_kafka_event_destroy>;
using Topics = std::map<std::string, TopicInfo>;

constexpr Duration kCreationTimeout = 30s;
constexpr std::array<std::string_view, 3> kSettingsRead{
    "cleanup.policy", "default.replication.factor", "max.message.bytes"};

// Null if no answer comes in time.
Result<Event> AwaitAnswer(const Queue& queue, Duration timeout, const std::stop_token& stop) {
  for (const Instant deadline = MonotonicNow() + timeout; MonotonicNow() < deadline;) {
    if (stop.stop_requested()) return Stopped();
    if (Event event{rd_kafka_queue_poll(queue.get(), 100)}) return event;
  }
  return Event();
}

Error CannotUse(std::string_view topic, rd_kafka_resp_err_t code, const char* reason = nullptr) {
  Error error{fmt::format("cannot create or use the Kafka topic {}: {}", topic,
                          reason != nullptr ? OneLine(reason) : rd_kafka_err2str(code))};
  switch (code) {
    case RD_KAFKA_RESP_ERR_TOPIC_EXCEPTION:
      error.remedy =
          "Kafka takes a dot and an underscore for the same; rename the table, or leave it out "
          "and give it a feed with another topic_prefix";
      break;
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_POLICY_VIOLATION:
    case RD_KAFKA_RESP_ERR_INVALID_CONFIG:
    case RD_KAFKA_RESP_ERR_INVALID_PARTITIONS:
    case RD_KAFKA_RESP_ERR_INVALID_REQUEST:
    case RD_KAFKA_RESP_ERR__UNSUPPORTED_FEATURE:
      error.remedy = "create it, and let this user describe it and write to it";
      break;
    default:
      error.remedy = "check the brokers, or create it";
      error.retry = Retry::kWithBackoff;
  }
  return error;
}

// Each resource's settings, by its name.
using Settings = std::map<std::string, Properties>;

// Fails unless the settings were read, or the broker will never give them. Only in that case is the
// default limit assumed, since in place of a larger limit it would refuse rows that fit.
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

// Reads the settings of the named resources. A resource that this user may not read has none.
// Unless `broker` is negative, the request goes to that broker.
Result<Settings> Describe(const Client& client, rd_kafka_ResourceType_t type,
                          const std::vector<std::string>& names, int32_t broker,
                          const std::stop_token& stop) {
  std::vector<rd_kafka_ConfigResource_t*> requests;
  requests.reserve(names.size());
  for (const std::string& name : names) {
    requests.push_back(rd_kafka_ConfigResource_new(type, name.c_str()));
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
  Settings settings;
  if (rd_kafka_event_error(answer.get()) != 0) return settings;
  size_t count = 0;
  const auto** resources = rd_kafka_DescribeConfigs_result_resources(
      rd_kafka_event_DescribeConfigs_result(answer.get()), &count);
  for (const rd_kafka_ConfigResource_t* resource : std::span(resources, count)) {
    TM_TRY(CheckSettingsRead(rd_kafka_ConfigResource_error(resource)));
    size_t entry_count = 0;
    const auto** entries = rd_kafka_ConfigResource_configs(resource, &entry_count);
    for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, entry_count)) {
      const char* name = rd_kafka_ConfigEntry_name(entry);
      const char* value = rd_kafka_ConfigEntry_value(entry);
      if (value == nullptr || std::ranges::count(kSettingsRead, name) == 0) continue;
      settings[rd_kafka_ConfigResource_name(resource)][name] = value;
    }
  }
  return settings;
}

// Returns the replication factor for a new topic, or -1 for the broker's default.
Result<int> ChooseReplicas(const Client& client, const std::stop_token& stop) {
  const int least = std::min(static_cast<int>(client.broker_ids().size()), 3);
  if (least < 2) return -1;
  const std::string broker = std::to_string(client.broker_ids().front());
  TM_ASSIGN(Settings settings, Describe(client, RD_KAFKA_RESOURCE_BROKER, {broker}, -1, stop));
  return ParseNumber<int>(settings[broker]["default.replication.factor"]) >= least ? -1 : least;
}

struct TopicRefusal {
  rd_kafka_resp_err_t code = RD_KAFKA_RESP_ERR_NO_ERROR;
  Error error;
};

Result<TopicRefusal> TryCreating(const Client& client, const std::vector<std::string>& names,
                                 int replicas, const Properties& settings,
                                 const std::stop_token& stop) {
  std::vector<rd_kafka_NewTopic_t*> requests;
  requests.reserve(names.size());
  for (const std::string& name : names) {
    requests.push_back(rd_kafka_NewTopic_new(name.c_str(), -1, replicas, nullptr, 0));
    for (const auto& [setting, value] : settings) {
      rd_kafka_NewTopic_set_config(requests.back(), setting.c_str(), value.c_str());
    }
  }
  const Queue queue(rd_kafka_queue_new(client.handle()));
  rd_kafka_CreateTopics(client.handle(), requests.data(), requests.size(), nullptr, queue.get());
  rd_kafka_NewTopic_destroy_array(requests.data(), requests.size());

  TM_ASSIGN(const Event answer, AwaitAnswer(queue, kCreationTimeout, stop));
  if (answer == nullptr) return CannotUse(names.front(), RD_KAFKA_RESP_ERR__TIMED_OUT);
  if (const rd_kafka_resp_err_t code = rd_kafka_event_error(answer.get())) {
    return CannotUse(names.front(), code, rd_kafka_event_error_string(answer.get()));
  }
  size_t count = 0;
  const auto** results =
      rd_kafka_CreateTopics_result_topics(rd_kafka_event_CreateTopics_result(answer.get()), &count);
  for (const rd_kafka_topic_result_t* result : std::span(results, count)) {
    const rd_kafka_resp_err_t code = rd_kafka_topic_result_error(result);
    if (code == 0 || code == RD_KAFKA_RESP_ERR_TOPIC_ALREADY_EXISTS) continue;
    return TopicRefusal{code, CannotUse(rd_kafka_topic_result_name(result), code,
                                        rd_kafka_topic_result_error_string(result))};
  }
  return TopicRefusal{};
}

Status CreateTopics(const Client& client, const std::vector<std::string>& names,
                    const Properties& settings, Properties optional_settings,
                    const std::stop_token& stop) {
  TM_ASSIGN(const int replicas, ChooseReplicas(client, stop));
  optional_settings.insert(settings.begin(), settings.end());
  TopicRefusal refusal;
  for (const auto& [count, tried] : {std::pair(replicas, optional_settings),
                                     std::pair(replicas, settings), std::pair(-1, settings)}) {
    TM_ASSIGN(refusal, TryCreating(client, names, count, tried, stop));
    if (refusal.code == 0) return {};
    if (refusal.code != RD_KAFKA_RESP_ERR_POLICY_VIOLATION &&
        refusal.code != RD_KAFKA_RESP_ERR_INVALID_CONFIG) {
      break;
    }
  }
  return refusal.error;
}

// Asks `broker`, which leads one of the topics, since a broker that has a topic has its settings
// too.
Status ReadSettings(const Client& client, int32_t broker, Topics& topics,
                    const std::stop_token& stop) {
  std::vector<std::string> names;
  for (const auto& [name, topic] : topics) names.push_back(name);
  TM_ASSIGN(Settings settings, Describe(client, RD_KAFKA_RESOURCE_TOPIC, names, broker, stop));
  for (auto& [name, topic] : topics) {
    const auto limit = ParseNumber<size_t>(settings[name]["max.message.bytes"]);
    topic.batch_bytes_max = limit.value_or(kDefaultBatchBytesMax);
    topic.is_limit_exact = limit.has_value();
    topic.cleanup_policy = settings[name]["cleanup.policy"];
  }
  return {};
}

}  // namespace

Result<Topics> EnsureTopics(Client& client, const std::set<std::string>& names,
                            const std::stop_token& stop, const Properties& settings,
                            const Properties& optional_settings) {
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
      } else if (Error error = CannotUse(name, status.error);
                 error.is_permanent() || MonotonicNow() >= deadline) {
        return error;
      } else if (first && status.error == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART) {
        missing.push_back(name);
      }
    }
    if (topics.size() == names.size()) {
      // A failed read is retried, since a broker may not yet have heard of a new topic.
      const Status read = ReadSettings(client, statuses[*names.begin()].leader, topics, stop);
      if (read) return topics;
      if (MonotonicNow() >= deadline) return read.error();
    }
    if (!missing.empty()) TM_TRY(CreateTopics(client, missing, settings, optional_settings, stop));
    TM_TRY(Sleep(50ms, stop));
  }
}

}  // namespace tidemark::kafka
