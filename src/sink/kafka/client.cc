#include "sink/kafka/client.h"

#include <fmt/format.h>

#include <array>
#include <span>
#include <utility>

#include "base/log.h"
#include "base/text.h"

namespace tidemark::kafka {
namespace {

bool IsRefusal(rd_kafka_resp_err_t code) {
  return code == RD_KAFKA_RESP_ERR__AUTHENTICATION || code == RD_KAFKA_RESP_ERR__SSL;
}

// Logs only librdkafka's warnings about the configuration, and the output that kafka.debug asks
// for. Problems arrive through the error callback instead.
void OnLog(const rd_kafka_t* /*handle*/, int level, const char* facility, const char* text) {
  constexpr int kDebugLevel = 7;
  if (level == kDebugLevel) {
    LogInfo("librdkafka: {}", text);
  } else if (std::string_view(facility) == "CONFWARN" &&
             std::string_view(text).find("enable.gapless.guarantee") == std::string_view::npos &&
             std::string_view(text).find("is a producer property") == std::string_view::npos &&
             std::string_view(text).find("allow.auto.create.topics") == std::string_view::npos) {
    LogWarning("librdkafka: {}", text);
  }
}

using Conf = Owned<rd_kafka_conf_t, rd_kafka_conf_destroy>;

Error RefusedSettings(const char* reason) {
  return {fmt::format("librdkafka refuses its settings: {}", reason),
          "correct the sink's parameters, or kafka_sink_config"};
}

Result<Conf> MakeConf(const Properties& properties) {
  Conf conf(rd_kafka_conf_new());
  std::array<char, 512> reason{};
  for (const auto& [name, value] : properties) {
    if (rd_kafka_conf_set(conf.get(), name.c_str(), value.c_str(), reason.data(), reason.size()) !=
        RD_KAFKA_CONF_OK) {
      return RefusedSettings(reason.data());
    }
  }
  return conf;
}

Properties Dump(const Conf& conf) {
  size_t count = 0;
  const char** entries = rd_kafka_conf_dump(conf.get(), &count);
  Properties properties;
  for (size_t at = 0; at < count; at += 2) {
    properties[entries[at]] = entries[at + 1] == nullptr ? "" : entries[at + 1];
  }
  rd_kafka_conf_dump_free(entries, count);
  return properties;
}

}  // namespace

Result<Properties> EffectiveProperties(const Config& config) {
  TM_ASSIGN(const Conf conf, MakeConf(config.properties));
  Properties defaults = Dump(Conf(rd_kafka_conf_new()));
  defaults.erase("security.protocol");
  defaults.erase("sasl.mechanisms");
  Properties properties = Dump(conf);
  std::erase_if(properties,
                [&](const auto& entry) { return defaults[entry.first] == entry.second; });
  return properties;
}

Result<std::unique_ptr<Client>> Client::Create(const Config& config, OnDelivery on_delivery,
                                               rd_kafka_type_t type) {
  const Properties& properties = config.properties;
  std::unique_ptr<Client> client(new Client);
  client->on_delivery_ = std::move(on_delivery);
  client->brokers_ = properties.at("bootstrap.servers");
  client->uses_scram_ = properties.contains("sasl.mechanisms") &&
                        properties.at("sasl.mechanisms").starts_with("SCRAM");

  TM_ASSIGN(Conf conf, MakeConf(properties));
  rd_kafka_conf_set_opaque(conf.get(), client.get());
  rd_kafka_conf_set_log_cb(conf.get(), OnLog);
  rd_kafka_conf_set_error_cb(conf.get(), [](rd_kafka_t*, int code, const char* text, void* self) {
    static_cast<Client*>(self)->NoteProblem(static_cast<rd_kafka_resp_err_t>(code), text);
  });
  rd_kafka_conf_set_dr_msg_cb(conf.get(),
                              [](rd_kafka_t*, const rd_kafka_message_t* message, void* self) {
                                static_cast<Client*>(self)->on_delivery_(*message);
                              });
  client->tokens_ = config.tokens;
  if (config.tokens) {
    rd_kafka_conf_set_oauthbearer_token_refresh_cb(
        conf.get(), [](rd_kafka_t*, const char*, void* self) {
          static_cast<Client*>(self)->needs_token_ = true;
        });
  }
  std::array<char, 512> reason{};
  rd_kafka_conf_t* given = conf.release();  // rd_kafka_new takes ownership only if it succeeds.
  client->handle_.reset(rd_kafka_new(type, given, reason.data(), reason.size()));
  if (client->handle_ == nullptr) {
    conf.reset(given);
    return RefusedSettings(reason.data());
  }
  return client;
}

Client::~Client() {
  if (handle_ == nullptr) return;
  on_delivery_ = [](const rd_kafka_message_t&) {};
  rd_kafka_purge(handle(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
  Poll(0);
}

Status Client::RenewToken(const std::stop_token& stop) {
  if (!needs_token_.exchange(false) || !tokens_) return {};
  Result<OAuthToken> token = tokens_->fetch(stop);
  if (token) {
    const int64_t expiry_ms = (Timestamp::Now().wall_nanos + token->lifetime.count()) / 1'000'000;
    std::array<char, 512> unused{};  // The reason is not shown, since it would quote the token.
    if (rd_kafka_oauthbearer_set_token(handle(), token->value.c_str(), expiry_ms,
                                       tokens_->principal.c_str(), nullptr, 0, unused.data(),
                                       unused.size()) == 0) {
      return {};
    }
    token = Error{"sasl_token_url gives a token that is not valid", "check that URL",
                  Retry::kWithBackoff};
  }
  rd_kafka_oauthbearer_set_token_failure(handle(), token.error().cause.c_str());
  return token.error();
}

Result<TopicHandle> Client::OpenTopic(const std::string& name) const {
  TopicHandle topic(rd_kafka_topic_new(handle(), name.c_str(), nullptr));
  if (topic != nullptr) return topic;
  return Error{fmt::format("cannot use the Kafka topic {}: {}", name,
                           rd_kafka_err2str(rd_kafka_last_error())),
               "correct the sink's parameters"};
}

Result<std::map<std::string, TopicStatus>> Client::FetchTopics(Duration timeout,
                                                               const std::stop_token& stop) {
  constexpr int kAttemptMs = 1000;  // rd_kafka_metadata cannot be interrupted.
  const Instant deadline = MonotonicNow() + timeout;
  const rd_kafka_metadata_t* raw = nullptr;
  Poll(0);
  TM_TRY(RenewToken(stop));
  while (rd_kafka_metadata(handle(), 0, nullptr, &raw, kAttemptMs) != 0) {
    Poll(0);
    if (stop.stop_requested()) return Stopped();
    if (IsRefusal(problem_code_) || MonotonicNow() >= deadline) return Unreachable();
    Poll(10);
  }
  const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> metadata(raw);
  broker_ids_.clear();
  for (const auto& broker : std::span(metadata->brokers, metadata->broker_cnt)) {
    broker_ids_.push_back(broker.id);
  }
  std::map<std::string, TopicStatus> topics;
  for (const auto& topic : std::span(metadata->topics, metadata->topic_cnt)) {
    topics[topic.topic] = {topic.err, topic.partition_cnt,
                           topic.partition_cnt > 0 ? topic.partitions->leader : -1};
  }
  return topics;
}

std::string Client::TakeProblem() {
  const std::lock_guard lock(problem_mutex_);
  problem_code_ = RD_KAFKA_RESP_ERR_NO_ERROR;
  return std::exchange(problem_, "");
}

void Client::NoteProblem(rd_kafka_resp_err_t code, const char* reason) {
  const std::lock_guard lock(problem_mutex_);
  if (IsRefusal(problem_code_)) return;
  if (code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN && !problem_.empty()) return;
  problem_code_ = code;
  problem_ = OneLine(reason);
}

Error Client::Unreachable() {
  constexpr int kFirstWithSoundScram = 0x02060100;
  std::string remedy =
      "check the address, that the broker is up, and whether it needs tls_enabled or sasl_enabled";
  if (problem_code_ == RD_KAFKA_RESP_ERR__SSL) {
    remedy = "check ca_cert, and that the broker's certificate names this host";
  } else if (problem_code_ == RD_KAFKA_RESP_ERR__AUTHENTICATION) {
    remedy = tokens_ ? tokens_->remedy : "check sasl_user, sasl_password and sasl_mechanism";
    if (uses_scram_ && rd_kafka_version() < kFirstWithSoundScram) {
      remedy += fmt::format("; SCRAM with Kafka 4 needs librdkafka 2.6.1 or later, and this is {}",
                            rd_kafka_version_str());
    }
  }
  const std::string problem = TakeProblem();
  return {fmt::format("cannot reach Kafka at {}: {}", brokers_,
                      problem.empty() ? "no broker answered" : problem),
          remedy, Retry::kWithBackoff};
}

}  // namespace tidemark::kafka
