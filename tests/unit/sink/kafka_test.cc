#include <librdkafka/rdkafka.h>
#include <librdkafka/rdkafka_mock.h>

#include "sink/kafka/config.h"
#include "sink/kafka/kafka_sink.h"
#include "sink/kafka/partitions.h"
#include "support/results.h"
#include "support/rows.h"
#include "support/space.h"

namespace tidemark::kafka {
namespace {

using testing::IsSupersetOf;

Result<Config> Read(const std::string& query, const std::string& sink_config = "") {
  return ReadConfig(Must(Uri::Parse("kafka://a:1,b:2?" + query)),
                    {.options = {.kafka_sink_config = sink_config}});
}

void ExpectProperties(Result<Config> config, const Properties& expected) {
  EXPECT_THAT(Must(std::move(config)).properties, IsSupersetOf(expected));
}

TEST(KafkaConfig, TheDefaultsLoseNothingAndKeepOrder) {
  ExpectProperties(Read(""), {{"bootstrap.servers", "a:1,b:2"},
                              {"acks", "all"},
                              {"enable.idempotence", "true"},
                              {"enable.gapless.guarantee", "true"},
                              {"message.timeout.ms", "0"},
                              {"partitioner", "fnv1a"},
                              {"security.protocol", "plaintext"}});
}

TEST(KafkaConfig, WithoutIdempotenceOneRequestIsInFlight) {
  ExpectProperties(Read("", R"({"RequiredAcks": "ONE"})"),
                   {{"acks", "1"}, {"enable.idempotence", "false"}, {"max.in.flight", "1"}});
  ExpectProperties(Read("kafka.enable.idempotence=false"), {{"max.in.flight", "1"}});
}

TEST(KafkaConfig, NamesTopics) {
  EXPECT_EQ(Must(Read("")).TopicFor("sales.a b"), "sales.a_u0020_b");
  EXPECT_EQ(Must(Read("topic_prefix=p_")).TopicFor("orders"), "p_orders");
  EXPECT_EQ(Must(Read("topic_prefix=p_&topic_name=all")).TopicFor("orders"), "p_all");
  EXPECT_EQ(Must(Read("")).TopicFor(std::string(300, 'x')), std::string(249, 'x'));
}

TEST(KafkaConfig, TranslatesTlsAndSasl) {
  ExpectProperties(Read("tls_enabled=true&ca_cert=LS0tLS1CRUdJTiBY"),
                   {{"security.protocol", "ssl"},
                    {"ssl.ca.pem", "-----BEGIN X"},
                    {"enable.ssl.certificate.verification", "true"},
                    {"ssl.endpoint.identification.algorithm", "https"}});
  ExpectProperties(Read("tls_enabled=true&insecure_tls_skip_verify=true&sasl_enabled=true&"
                        "sasl_user=u&sasl_password=p%26&sasl_mechanism=SCRAM-SHA-512"),
                   {{"security.protocol", "sasl_ssl"},
                    {"enable.ssl.certificate.verification", "false"},
                    {"sasl.mechanisms", "SCRAM-SHA-512"},
                    {"sasl.username", "u"},
                    {"sasl.password", "p&"}});
}

TEST(KafkaConfig, RefusesBadParametersWithoutQuotingSecrets) {
  const std::pair<const char*, const char*> cases[] = {
      {"sasl_pasword=hunter2", "did you mean sasl_password?"},
      {"sasl_password=hunter2", "needs sasl_enabled"},
      {"sasl_enabled=true&sasl_password=hunter2", "needs sasl_user"},
      {"sasl_enabled=true&sasl_mechanism=GSSAPI", "use PLAIN"},
      {"ca_cert=hunter2", "needs tls_enabled"},
      {"tls_enabled=true&client_key=hunter2", "go together"},
      {"tls_enabled=true&client_cert=LS0tLS1CRUdJTiBY&client_key=hunter2", "not a PEM file"},
      {"kafka.sticky.partitioning.linger.ms=5", "has no effect"},
      {"kafka.delivery.report.only.error=true", "a report for each message"},
      {"kafka.transactional.id=x", "chooses its own transactional.id"}};
  for (const auto& [query, said] : cases) {
    EXPECT_THAT(Said(Read(query)), testing::AllOf(HasSubstr(said), Not(HasSubstr("hunter2"))));
  }
  EXPECT_THAT(Said(ReadConfig(Must(Uri::Parse("kafka://u:hunter2@h")), {})),
              testing::AllOf(HasSubstr("brokers alone"), Not(HasSubstr("hunter2"))));
}

TEST(KafkaSinkConfig, TranslatesEachMember) {
  ExpectProperties(Read("", R"({"Flush": {"Messages": 50, "MaxMessages": 1000, "Bytes": 4096,
                                          "Frequency": "1.5ms"},
                                "compression": "ZSTD", "CompressionLevel": 3, "ClientID": "me"})"),
                   {{"batch.num.messages", "50"},
                    {"batch.size", "4096"},
                    {"linger.ms", "1.500"},
                    {"compression.codec", "zstd"},
                    {"compression.level", "3"},
                    {"client.id", "me"}});
  EXPECT_EQ(Must(Read("", R"({"Flush": {"Messages": 0, "Bytes": 0}})")).properties,
            Must(Read("")).properties);
}

TEST(KafkaSinkConfig, AProducerPropertyOverrulesItUnderAnyName) {
  const Config config = Must(Read("kafka.compression.type=lz4", R"({"Compression": "GZIP"})"));
  EXPECT_EQ(config.properties.at("compression.codec"), "lz4");
  EXPECT_FALSE(config.properties.contains("compression.type"));
}

TEST(KafkaSinkConfig, RefusesOtherJson) {
  const std::pair<const char*, const char*> cases[] = {
      {"{", "not a JSON object"},
      {"[]", "not a JSON object"},
      {R"({"Flush": 1})", "make it an object"},
      {R"({"Flush": {"Messages": -1}})", "Flush.Messages is not valid"},
      {R"({"Flush": {"Frequency": 5}})", "a duration"},
      {R"({"Flush": {"Frequncy": "1s"}})", "did you mean Flush.Frequency?"},
      {R"({"RequiredAcks": 1})", "one of"}};
  for (const auto& [json, said] : cases) EXPECT_THAT(Said(Read("", json)), HasSubstr(said));
}

TEST(KafkaPartitioner, OnlyTheRandomOnesSpreadRowsThatHaveNoKey) {
  const auto spreads = [](const std::string& name, std::string_view key) {
    Partitioner partitioner(name);
    const int first = partitioner.For(key, 7);
    return partitioner.For(key, 7) != first;
  };
  for (const std::string name : {"fnv1a", "murmur2", "consistent"}) {
    EXPECT_FALSE(spreads(name, "")) << name;
    EXPECT_FALSE(spreads(name + "_random", "[1]")) << name;
    EXPECT_TRUE(spreads(name + "_random", "")) << name;
  }
  EXPECT_TRUE(spreads("random", "[1]"));
}

// librdkafka's mock broker, for the faults that a real one cannot be made to show.
class KafkaFaults : public testing::Test {
 protected:
  static constexpr int16_t kProduceRequest = 0;

  void SetUp() override {
    rd_kafka_conf_t* conf = rd_kafka_conf_new();
    rd_kafka_conf_set(conf, "test.mock.num.brokers", "1", nullptr, 0);
    rd_kafka_conf_set(conf, "log_level", "0", nullptr, 0);
    host_.reset(rd_kafka_new(RD_KAFKA_PRODUCER, conf, nullptr, 0));
    ASSERT_NE(host_, nullptr);
    cluster_ = rd_kafka_handle_mock_cluster(host_.get());
    ASSERT_EQ(rd_kafka_mock_topic_create(cluster_, "orders", 1, 1), 0);
    Open("");
  }

  void Open(const std::string& parameters) {
    // The mock never answers a request for a topic's settings; the timeout cuts that wait short.
    const std::string uri = std::string("kafka://") + rd_kafka_mock_cluster_bootstraps(cluster_) +
                            "?kafka.socket.timeout.ms=300&kafka.retry.backoff.ms=1" + parameters;
    sink_ = Must(OpenKafkaSink(Must(Uri::Parse(uri)), {.spill = {&memory_}}, {}));
    Must(sink_->Start({"feed", 1, {"orders"}}, {}));
  }

  void FailProduceRequests(std::initializer_list<rd_kafka_resp_err_t> errors) {
    rd_kafka_mock_push_request_errors_array(cluster_, kProduceRequest, errors.size(),
                                            std::data(errors));
  }

  Status EmitAndFlush(const Texts& keys, const std::stop_token& stop = {}) {
    MessageBatch batch;
    for (const std::string& key : keys) AddMessage(batch, orders_, key, "{}");
    (void)sink_->Emit(std::move(batch),
                      stop);  // It may see a failure already. Flush must, either way.
    return sink_->Flush(stop);
  }

  int64_t MessagesInTopic() {
    int64_t low = 0;
    int64_t high = -1;
    EXPECT_EQ(rd_kafka_query_watermark_offsets(host_.get(), "orders", 0, &low, &high, 30'000), 0);
    return high;
  }

  const TableVersion orders_ = MakeTable("orders", {"id"});
  std::unique_ptr<rd_kafka_t, void (*)(rd_kafka_t*)> host_{nullptr, rd_kafka_destroy};
  rd_kafka_mock_cluster_t* cluster_ = nullptr;
  Monitor memory_{256 * kKiB};
  std::unique_ptr<Sink> sink_;
};

TEST_F(KafkaFaults, PassingErrorsStillDeliver) {
  FailProduceRequests({RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS, RD_KAFKA_RESP_ERR_REQUEST_TIMED_OUT,
                       RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS});
  Must(EmitAndFlush({"[1]", "[2]", "[3]"}));
  EXPECT_GE(MessagesInTopic(), 3);
}

TEST_F(KafkaFaults, ARefusedFirstBatchIsNotOvertaken) {
  Open("&kafka.batch.num.messages=1");
  ASSERT_EQ(rd_kafka_mock_broker_set_rtt(cluster_, 1, 20), 0);
  FailProduceRequests({RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION});
  Must(EmitAndFlush({"[1]", "[2]", "[3]"}));
  EXPECT_EQ(MessagesInTopic(), 3);
}

// The mock checks no sequence numbers, and so acts as a broker that has forgotten the producer.
TEST_F(KafkaFaults, ARefusedBatchThatIsOvertakenIsNotTakenForDelivered) {
  Open("&kafka.batch.num.messages=1");
  Must(EmitAndFlush({"[1]"}));
  ASSERT_EQ(rd_kafka_mock_broker_set_rtt(cluster_, 1, 20), 0);
  FailProduceRequests({RD_KAFKA_RESP_ERR_NOT_LEADER_FOR_PARTITION});
  const Status flushed = EmitAndFlush({"[2]", "[3]", "[4]"});
  if (flushed) {
    EXPECT_EQ(MessagesInTopic(), 4);  // The refusal came before the next batch was sent.
  } else {
    EXPECT_FALSE(flushed.error().is_permanent());
  }
}

TEST_F(KafkaFaults, ALastingErrorFailsEveryLaterFlushAndNamesTheRow) {
  FailProduceRequests({RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP});
  const Error error = ErrorOf(EmitAndFlush({"[7]"}));
  EXPECT_THAT(error.cause, HasSubstr("key [7] on topic orders"));
  EXPECT_EQ(error.retry, Retry::kAfterRemedy);
  EXPECT_FALSE(sink_->Flush({}));
}

TEST_F(KafkaFaults, TheProducersQueueIsChargedAndBounded) {
  Must(EmitAndFlush(Texts(2000, "[1]")));
  EXPECT_EQ(MessagesInTopic(), 2000);
  EXPECT_EQ(memory_.used_bytes(), 0);

  ASSERT_EQ(rd_kafka_mock_broker_set_down(cluster_, 1), 0);
  int accepted = 0;
  for (; accepted < 100; ++accepted) {
    MessageBatch batch;
    AddMessage(batch, orders_, "[1]", std::string(10 * kKiB, 'x'));
    if (!sink_->Emit(std::move(batch), NoWaiting())) break;
  }
  EXPECT_GE(accepted, 15);
  EXPECT_LE(accepted, 25);
  EXPECT_GE(memory_.used_bytes(), accepted * 10 * kKiB);
}

TEST_F(KafkaFaults, AFullQueueOfLibrdkafkaTakesTheRestOfABatchLater) {
  Open("&kafka.queue.buffering.max.messages=7");
  Must(EmitAndFlush(Texts(100, "[1]")));
  EXPECT_EQ(MessagesInTopic(), 100);
  EXPECT_EQ(memory_.used_bytes(), 0);
}

TEST_F(KafkaFaults, HastensUntilAllHasArrivedUnlessTheUserHasSetALinger) {
  const auto emit = [&] {
    MessageBatch batch;
    AddMessage(batch, orders_, "[1]", "{}");
    Must(sink_->Emit(std::move(batch), {}));
  };
  ASSERT_EQ(rd_kafka_mock_broker_set_rtt(cluster_, 1, 20), 0);
  emit();
  while (sink_->Hasten()) continue;
  EXPECT_EQ(MessagesInTopic(), 1);
  Open("&kafka.linger.ms=900000");
  emit();
  EXPECT_FALSE(sink_->Hasten());
  EXPECT_EQ(MessagesInTopic(), 1);
}

TEST_F(KafkaFaults, AMessageLargerThanTheBudgetPassesAlone) {
  Must(EmitAndFlush({"[1]", std::string(600 * kKiB, '2'), "[3]"}));
  EXPECT_EQ(MessagesInTopic(), 3);
}

TEST_F(KafkaFaults, AStopEndsTheWaitForADeadBroker) {
  ASSERT_EQ(rd_kafka_mock_broker_set_down(cluster_, 1), 0);
  std::stop_source stop;
  stop.request_stop();
  EXPECT_TRUE(ErrorOf(EmitAndFlush({"[1]"}, stop.get_token())).stopped());
}

}  // namespace
}  // namespace tidemark::kafka
