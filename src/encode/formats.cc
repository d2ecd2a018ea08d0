#include "encode/formats.h"

#include <fmt/format.h>

#include "base/json_string.h"
#include "columnar/value_writer.h"
#include "encode/avro/registry.h"
#include "encode/avro/schema.h"
#include "encode/debezium/encoder.h"
#include "encode/json/bounds.h"
#include "encode/json/connect_schema.h"

namespace tidemark {
namespace {

// Encodes nothing, for a sink that takes rows instead of messages.
class NoEncoder final : public Encoder {
 public:
  Status Encode(const Row& /*row*/, MessageBatch& /*batch*/) override { return {}; }
  Status EncodeNotice(const Row& /*notice*/, MessageBatch& /*batch*/) override { return {}; }
  Result<std::string> EncodeResolved(Timestamp /*resolved*/, std::string_view /*topic*/) override {
    return std::string();
  }
};

std::unique_ptr<Encoder> MakeEncoder(const EncoderOptions& options, const FeedIdentity& identity,
                                     SharedEncoding& shared, const std::stop_token& stop,
                                     AvroParts parts) {
  if (!options.makes_messages) return std::make_unique<NoEncoder>();
  if (options.format == Format::kCsv) return MakeCsvEncoder();
  if (options.format == Format::kParquet) return MakeParquetEncoder(options, shared.parquet);
  if (options.envelope == Envelope::kDebezium) return MakeEnvelopeEncoder(options, shared, stop);
  if (options.envelope == Envelope::kDebeziumFlat) return MakeFlatEncoder(options, shared, stop);
  if (options.envelope == Envelope::kOutbox) return MakeOutboxEncoder(options, shared, stop);
  if (options.format == Format::kAvro)
    return MakeAvroEncoder(options, identity, *shared.registry, stop, parts);
  if (options.envelope == Envelope::kEnriched) return MakeEnrichedEncoder(options, identity);
  return MakeJsonEncoder(options);
}

Status CheckTable(const TableVersion& table, const EncoderOptions& options) {
  if (!options.headers_column.empty()) TM_TRY(FindHeadersColumn(table, options.headers_column));
  if (!options.key_column.empty()) TM_TRY(WithKeyColumn(table, options.key_column));
  if (options.format == Format::kParquet) return CheckParquetTable(table);
  if (options.envelope != Envelope::kOutbox) return {};
  return CheckOutboxTable(table, options.debezium.outbox);
}

}  // namespace

Result<EncoderFactory> OpenEncoding(const EncoderOptions& options, const FeedIdentity& identity,
                                    const std::vector<TableVersion>& tables,
                                    const std::stop_token& stop) {
  for (const TableVersion& table : tables) TM_TRY(CheckTable(table, options));
  if (options.format == Format::kCsv && options.mixes_topics && tables.size() > 1) {
    return Error{"a CSV record does not name its table, so this sink would mix them",
                 "give each table its own feed, or send this one to files"};
  }
  auto registry = SchemaRegistry::Open(options.schema_registry, stop);
  if (!registry) return registry.error().In("confluent_schema_registry");
  const auto shared = std::make_shared<SharedEncoding>();
  shared->registry = *registry;
  return [options, identity, shared](const std::stop_token& token) {
    const auto make = [&](AvroParts parts) {
      return MakeEncoder(options, identity, *shared, token, parts);
    };
    auto encoder =
        options.key_column.empty()
            ? make(AvroParts::kBoth)
            : WithKeysOf(make(AvroParts::kValues), make(AvroParts::kKeys), options.key_column);
    if (options.headers_column.empty()) return encoder;
    return WithHeaders(std::move(encoder), options.headers_column);
  };
}

std::string KeyFormOf(const TableVersion& table, const EncoderOptions& options) {
  if (!options.makes_messages) return "";
  if (!options.key_column.empty()) return "column " + options.key_column;
  if (options.is_debezium()) return DebeziumKeyForm(table, options);
  if (options.format == Format::kAvro) return AvroKeySchema(table, options);
  if (options.enriched_schema) return ConnectKeySchema(table);
  if (options.envelope != Envelope::kEnriched) return "";
  std::string form = "enriched";
  for (const size_t position : table.key) form += JsonString(table.columns[position].name);
  return form;
}

Status Encoder::EncodeNotice(const Row& notice, MessageBatch& batch) {
  const size_t offset = batch.bytes.size();
  const std::string partition = PartitionLabel(notice);
  const std::string bounds = BoundsAsJson(notice);
  batch.bytes.Append(fmt::format(
      R"({{"{}": {{{}{}{}"table": {}}}, {}"updated": "{}"}})", NoticeWord(notice),
      bounds.empty() ? "" : fmt::format(R"("bounds": {}, )", bounds),
      partition.empty() ? "" : fmt::format(R"("partition": {}, )", JsonString(partition)),
      shard_ ? fmt::format(R"("shard": {}, )", *shard_) : "", JsonString(notice.table->topic),
      has_seq_ ? fmt::format(R"("seq": {}, )", notice.place.seq) : "",
      notice.timestamp.ToString()));
  EndNotice(notice, offset, batch);
  return {};
}

void TimestampText::Set(Timestamp timestamp) {
  timestamp_ = timestamp;
  text_.clear();
  fmt::format_to(std::back_inserter(text_), R"("{}.{:010}")", timestamp.wall_nanos,
                 timestamp.logical);
}

std::string ResolvedObject(Timestamp resolved) {
  return fmt::format(R"({{"resolved":"{}"}})", resolved.ToString());
}

Error UnfitValue(const Column& column, std::string_view text, std::string_view format) {
  return columnar::NoFormFor(column, Cell::Text(text), format,
                             "use plain JSON, which takes every value");
}

}  // namespace tidemark
