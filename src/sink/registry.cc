#include "sink/registry.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "sink/callback_sink.h"
#include "sink/iceberg/iceberg_sink.h"
#include "sink/kafka/kafka_sink.h"
#include "sink/kafka/transactions.h"
#include "sink/null_sink.h"
#include "sink/sql/sql_sinks.h"
#include "sink/stdout_sink.h"
#include "sink/storage/s3_config.h"
#include "sink/storage/storage_sinks.h"
#include "sink/webhook/webhook_sink.h"

// A row that leaves out a trait does not compile.
#pragma GCC diagnostic push
#pragma GCC diagnostic error "-Wmissing-field-initializers"

namespace tidemark {
namespace {

using namespace std::chrono_literals;
using Avro = SinkTraits::Avro;
using Keys = SinkTraits::Keys;
using Takes = SinkTraits::Takes;

constexpr SinkTraits kStorageTraits{.name = "files",
                                    .takes = Takes::kMessages,
                                    .keeps_output = true,
                                    .keeps_checkpoints = false,
                                    .can_be_fenced = false,
                                    .keeps_order = true,
                                    .holds_until_flush = true,
                                    .keys = Keys::kInValue,
                                    .carries_topics = true,
                                    .avro = Avro::kInContainers,
                                    .takes_parquet = true,
                                    .enriched_label = "",
                                    .options = "compression",
                                    .checkpoint_interval = 10s,
                                    .has_secret_address = false};

constexpr SinkTraits kIcebergTraits{.name = "Iceberg",
                                    .takes = Takes::kSnapshots,
                                    .keeps_output = true,
                                    .keeps_checkpoints = true,
                                    .can_be_fenced = true,
                                    .keeps_order = true,
                                    .holds_until_flush = false,
                                    .keys = Keys::kBesideValue,
                                    .carries_topics = true,
                                    .avro = Avro::kNever,
                                    .takes_parquet = false,
                                    .enriched_label = "",
                                    .options = "compression",
                                    .checkpoint_interval = 30s,
                                    .has_secret_address = false};

constexpr SinkKind kStdout{.schemes = "",
                           .mode = "",
                           .traits = {.name = "stdout",
                                      .takes = Takes::kMessages,
                                      .keeps_output = true,
                                      .keeps_checkpoints = false,
                                      .can_be_fenced = true,
                                      .keeps_order = true,
                                      .holds_until_flush = false,
                                      .keys = Keys::kEither,
                                      .carries_topics = false,
                                      .avro = Avro::kNever,
                                      .takes_parquet = false,
                                      .enriched_label = "sinkless_buffer",
                                      .options = "",
                                      .checkpoint_interval = 1s,
                                      .has_secret_address = false},
                           .open = OpenStdoutSink,
                           .locate = nullptr,
                           .confine = nullptr,
                           .guard_credentials = nullptr,
                           .read_messages = nullptr,
                           .read_tables = nullptr,
                           .read_snapshots = nullptr};

// The sink of a feed that a SQL client or a C++ program reads. ChooseReader supplies the function
// that opens it.
constexpr SinkKind kReader{.schemes = "",
                           .mode = "",
                           .traits = {.name = "clients",
                                      .takes = Takes::kMessages,
                                      .keeps_output = true,
                                      .keeps_checkpoints = false,
                                      .can_be_fenced = true,
                                      .keeps_order = true,
                                      .holds_until_flush = false,
                                      .keys = Keys::kBesideValue,
                                      .carries_topics = true,
                                      .avro = Avro::kWithRegistry,
                                      .takes_parquet = false,
                                      .enriched_label = "sinkless_buffer",
                                      .options = "",
                                      .checkpoint_interval = 1s,
                                      .has_secret_address = false},
                           .open = nullptr,
                           .locate = nullptr,
                           .confine = nullptr,
                           .guard_credentials = nullptr,
                           .read_messages = nullptr,
                           .read_tables = nullptr,
                           .read_snapshots = nullptr};

std::string SuggestSchemes(std::string_view wanted, const std::vector<std::string_view>& names) {
  std::vector<std::string> meant;
  for (const std::string_view name : names) {
    if (name.starts_with(fmt::format("{}-", wanted)) || name == fmt::format("webhook-{}", wanted))
      meant.emplace_back(name);
  }
  if (const auto near = NearMiss(wanted, names); near && meant.empty()) meant.emplace_back(*near);
  if (!meant.empty()) return fmt::format("did you mean {}://?", Join(meant, ":// or "));
  return fmt::format("use {}://", Join({names.begin(), names.end()}, "://, "));
}

}  // namespace

std::vector<SinkKind>& SinkRegistry() {
  static std::vector<SinkKind> rows{
      {.schemes = "file nodelocal",
       .mode = "",
       .traits = kStorageTraits,
       .open = OpenFileSink,
       .locate = FileAddressOf,
       .confine = ConfineFiles,
       .guard_credentials = nullptr,
       .read_messages = ReadBackStorage,
       .read_tables = nullptr,
       .read_snapshots = nullptr},
      {.schemes = "iceberg-file iceberg-http iceberg-https iceberg-s3",
       .mode = "",
       .traits = kIcebergTraits,
       .open = OpenIcebergSink,
       .locate = IcebergAddressOf,
       .confine = ConfineIceberg,
       .guard_credentials = GuardIcebergCredentials,
       .read_messages = nullptr,
       .read_tables = nullptr,
       .read_snapshots = ReadBackIceberg},
      {.schemes = "confluent-cloud kafka",
       .mode = "",
       .traits = {.name = "Kafka",
                  .takes = Takes::kMessages,
                  .keeps_output = true,
                  .keeps_checkpoints = false,
                  .can_be_fenced = true,
                  .keeps_order = true,
                  .holds_until_flush = false,
                  .keys = Keys::kBesideValue,
                  .carries_topics = true,
                  .avro = Avro::kWithRegistry,
                  .takes_parquet = false,
                  .enriched_label = "kafka",
                  .options = "delivery extra_headers headers_json_column_name kafka_sink_config "
                             "partition_alg",
                  .checkpoint_interval = 1s,
                  .has_secret_address = false},
       .open = OpenKafkaSink,
       .locate = KafkaAddressOf,
       .confine = ConfineKafka,
       .guard_credentials = GuardKafkaCredentials,
       .read_messages = ReadBackKafka,
       .read_tables = nullptr,
       .read_snapshots = nullptr},
      {.schemes = "null",
       .mode = "",
       .traits = {.name = "null://",
                  .takes = Takes::kMessages,
                  .keeps_output = false,
                  .keeps_checkpoints = false,
                  .can_be_fenced = true,
                  .keeps_order = true,
                  .holds_until_flush = false,
                  .keys = Keys::kBesideValue,
                  .carries_topics = true,
                  .avro = Avro::kEither,
                  .takes_parquet = true,
                  .enriched_label = "null",
                  .options = "",
                  .checkpoint_interval = 1s,
                  .has_secret_address = false},
       .open = OpenNullSink,
       .locate = nullptr,
       .confine = nullptr,
       .guard_credentials = nullptr,
       .read_messages = nullptr,
       .read_tables = nullptr,
       .read_snapshots = nullptr},
      {.schemes = "postgres",
       .mode = "mirror",
       .traits = {.name = "mirrors",
                  .takes = Takes::kRows,
                  .keeps_output = true,
                  .keeps_checkpoints = true,
                  .can_be_fenced = true,
                  .keeps_order = true,
                  .holds_until_flush = false,
                  .keys = Keys::kBesideValue,
                  .carries_topics = true,
                  .avro = Avro::kNever,
                  .takes_parquet = false,
                  .enriched_label = "",
                  .options = "",
                  .checkpoint_interval = 1s,
                  .has_secret_address = false},
       .open = OpenMirrorSink,
       .locate = nullptr,
       .confine = ConfineSql,
       .guard_credentials = GuardSqlCredentials,
       .read_messages = nullptr,
       .read_tables = ReadBackMirror,
       .read_snapshots = nullptr},
      {.schemes = "postgres sql",
       .mode = "log",
       .traits = {.name = "SQL logs",
                  .takes = Takes::kMessages,
                  .keeps_output = true,
                  .keeps_checkpoints = false,
                  .can_be_fenced = true,
                  .keeps_order = true,
                  .holds_until_flush = false,
                  .keys = Keys::kBesideValue,
                  .carries_topics = true,
                  .avro = Avro::kWithRegistry,
                  .takes_parquet = false,
                  .enriched_label = "sql",
                  .options = "",
                  .checkpoint_interval = 1s,
                  .has_secret_address = false},
       .open = OpenLogSink,
       .locate = nullptr,
       .confine = ConfineSql,
       .guard_credentials = GuardSqlCredentials,
       .read_messages = nullptr,
       .read_tables = nullptr,
       .read_snapshots = nullptr},
      {.schemes = "gs s3",
       .mode = "",
       .traits = kStorageTraits,
       .open = OpenS3Sink,
       .locate = S3AddressOf,
       .confine = nullptr,
       .guard_credentials = CheckAwsCredentialsStay,
       .read_messages = ReadBackStorage,
       .read_tables = nullptr,
       .read_snapshots = nullptr},
      {.schemes = "webhook-http webhook-https",
       .mode = "",
       .traits = {.name = "webhooks",
                  .takes = Takes::kMessages,
                  .keeps_output = true,
                  .keeps_checkpoints = false,
                  .can_be_fenced = false,
                  .keeps_order = false,
                  .holds_until_flush = false,
                  .keys = Keys::kInValue,
                  .carries_topics = false,
                  .avro = Avro::kNever,
                  .takes_parquet = false,
                  .enriched_label = "webhook",
                  .options = "compression extra_headers webhook_auth_header webhook_client_timeout "
                             "webhook_sink_config",
                  .checkpoint_interval = 1s,
                  .has_secret_address = true},
       .open = OpenWebhookSink,
       .locate = nullptr,
       .confine = nullptr,
       .guard_credentials = nullptr,
       .read_messages = nullptr,
       .read_tables = nullptr,
       .read_snapshots = nullptr},
  };
  return rows;
}

#pragma GCC diagnostic pop

void SinkChoice::Confine(std::string files_dir, bool is_declared) {
  confine = [unconfined = *this, files_dir = std::move(files_dir), is_declared](
                Uri& confined, const SinkContext& context) -> Status {
    if (unconfined.kind.confine != nullptr)
      TM_TRY(unconfined.kind.confine(confined, context, files_dir));
    return is_declared ? Status() : unconfined.CheckCredentialsStay();
  };
  open = [unconfined = open, step = confine](
             Uri confined, const SinkContext& context,
             const std::stop_token& stop) -> Result<std::unique_ptr<Sink>> {
    TM_TRY(step(confined, context));
    return unconfined(confined, context, stop);
  };
}

std::invoke_result_t<ReadBackTables, Uri, std::stop_token> SinkChoice::ReadTables(
    const std::stop_token& stop) const {
  Uri confined = uri;
  if (confine) TM_TRY(confine(confined, {}));
  return kind.read_tables(confined, stop);
}

bool HasAbandonedSinkThreads() { return kafka::HasAbandonedProducer(); }

SinkChoice ChooseReader(MessageReader reader) {
  return {.uri = {}, .kind = kReader, .open = CallbackOpener(std::move(reader))};
}

Result<SinkChoice> ChooseSink(const std::optional<std::string>& uri) {
  if (!uri) return SinkChoice{{}, kStdout, kStdout.open};
  TM_ASSIGN(Uri parsed, Uri::Parse(*uri));
  std::string_view wanted = parsed.scheme;
  ConsumePrefix(wanted, "experimental-");
  if (wanted == "postgresql") wanted = "postgres";
  const std::optional<std::string> mode = parsed.Find("mode");
  std::vector<std::string_view> names;
  for (const SinkKind& kind : SinkRegistry()) {
    for (const std::string_view scheme : Split(kind.schemes, ' ')) {
      if (scheme == wanted && (!mode || kind.mode.empty() || mode == kind.mode)) {
        return SinkChoice{parsed, kind, kind.open};
      }
      if (std::ranges::count(names, scheme) == 0) names.push_back(scheme);
    }
  }
  std::ranges::sort(names);
  if (std::ranges::count(names, wanted) != 0) {
    return Error{fmt::format("a {}:// sink has no mode '{}'", parsed.scheme,
                             Abbreviate(mode.value_or(""), 40)),
                 "write postgres://... with mode=mirror or mode=log"};
  }
  return Error{fmt::format("there is no {}:// sink", Abbreviate(parsed.scheme, 40)),
               SuggestSchemes(wanted, names)};
}

}  // namespace tidemark
