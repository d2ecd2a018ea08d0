#include "job/preview.h"

#include <algorithm>
#include <set>
#include <span>

#include "base/text.h"
#include "feed/aggregator.h"
#include "job/outflow.h"
#include "job/trial.h"

namespace tidemark {
namespace {

constexpr size_t kPreviewedTablesMax = 5;
constexpr size_t kPreviewedMessagesMax = 2;  // For each table.
constexpr size_t kPreviewedBytesMax = 16 * kKiB;

EncoderOptions AsText(const Options& options) {
  if (options.feed.has_text_messages) return options.encoder;
  if (options.feed.sink_takes_rows || options.encoder.format == Format::kParquet)
    return {.envelope = Envelope::kRow};
  EncoderOptions encoder = options.encoder;
  encoder.format = Format::kJson;
  encoder.schema_registry.clear();
  return encoder;
}

Status AddMessages(const JobSpec& spec, Aggregator& aggregator, RowBatch rows, Monitor& memory,
                   Preview& preview) {
  TM_ASSIGN(const EncodedEvent encoded, aggregator.Encode({.event = Event{std::move(rows)},
                                                           .reservation = Reservation(memory)}));
  const MessageBatch& batch = encoded.batch;
  const auto topic_for = spec.sink.address().topic_for;
  const size_t count = std::min(batch.messages.size(), kPreviewedMessagesMax);
  for (const Message& message : std::span(batch.messages).first(count)) {
    const std::string& topic = message.table->topic;
    preview.messages.push_back({topic_for ? topic_for(topic, spec.options.encoder) : topic,
                                Abbreviate(batch.Key(message), kPreviewedBytesMax),
                                Abbreviate(batch.Value(message), kPreviewedBytesMax)});
  }
  if (!batch.unfit.empty()) return batch.unfit.front().reason;
  return encoded.failure ? *encoded.failure : Status();
}

}  // namespace

Result<Preview> PreviewFeed(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                            const std::stop_token& stop) {
  Trial trial(spec, database, budgets);
  TM_ASSIGN(const SourceSchema schema, trial.Prepare(stop));
  TM_ASSIGN(const EncoderFactory make_encoder,
            OpenEncoding(AsText(spec.options), {"0", schema.instance, schema.version},
                         OutputsOf(schema.tables), stop));
  FeedOptions options = spec.options.feed;
  options.created = Timestamp::Now();
  Aggregator aggregator(options, make_encoder(stop), stop);
  Preview preview{.is_exact = options.has_text_messages};
  std::set<uint32_t> sampled;
  for (const TableVersion& table : schema.tables) {
    if (sampled.size() == kPreviewedTablesMax) break;
    if (!sampled.insert(table.table_id).second) continue;
    Result<RowBatch> rows = trial.source().Sample(table.table_id, stop);
    const Status added =
        rows ? AddMessages(spec, aggregator, *std::move(rows), trial.memory(), preview)
             : rows.error();
    if (!added) preview.problems.push_back(added.error().In("cannot preview " + table.path.name));
  }
  return preview;
}

}  // namespace tidemark
