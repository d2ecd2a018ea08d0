#include "base/varint.h"
#include "encode/avro/registry.h"
#include "encode/avro/schema.h"
#include "encode/avro/value.h"
#include "encode/enriched.h"
#include "encode/formats.h"
#include "encode/json/bounds.h"
#include "row/names.h"

namespace tidemark {
namespace {

void WriteString(std::string_view text, Bytes& out) {
  out.Append(kAvroPresent);
  AppendSized(text, out);
}

void WriteLong(int64_t value, Bytes& out) {
  out.Append(kAvroPresent);
  AppendZigZag(value, out);
}

// Writes the names of the columns at `positions` as an array.
void WriteNames(const TableVersion& table, const std::vector<size_t>& positions, Bytes& out) {
  WriteLong(static_cast<int64_t>(positions.size()), out);
  for (const size_t position : positions) AppendSized(table.columns[position].name, out);
  if (!positions.empty()) out.Append('\0');
}

struct AvroPlan {
  AvroPlan(const TableVersion& version, const EncoderOptions& options, const FeedIdentity& identity)
      : table(version), columns(AvroColumns(table, options)) {
    for (const Column& column : table.columns) writers.emplace_back(column.type);
    if (!options.enriched_source) return;
    for (const auto& text : SourceTexts(table, options, identity)) WriteString(text.second, source);
    WriteNames(table, table.key, source);
  }

  Status WriteRecord(const std::vector<size_t>& positions, std::span<const Cell> cells,
                     Bytes& out) {
    AvroValueWriter* const first = writers.data();
    for (const size_t position : positions) {
      if (first[position].Write(cells[position], out)) continue;
      return UnfitValue(table.columns[position], cells[position].text, "Avro");
    }
    return {};
  }

  // Writes a union that holds the row if `is_present`, and otherwise null.
  Status WriteRow(bool is_present, std::span<const Cell> cells, Bytes& out) {
    out.Append(is_present ? kAvroPresent : kAvroNull);
    return is_present ? WriteRecord(columns, cells, out) : Status();
  }

  const TableVersion& table;
  std::vector<size_t> columns;
  std::vector<AvroValueWriter> writers;
  Bytes source;  // The encoded fields of the envelope's `source` that are the same for each row.
  RegisteredSchema key_schema;
  RegisteredSchema value_schema;
  // The other value schemas, by the table version of `before` and by whether the message names
  // unavailable columns.
  std::map<std::pair<const TableVersion*, bool>, RegisteredSchema> other_value_schemas;
};

class AvroEncoder final : public Encoder {
 public:
  AvroEncoder(EncoderOptions options, FeedIdentity identity, SchemaRegistry& registry,
              std::stop_token stop, AvroParts parts)
      : parts_(parts),
        options_(std::move(options)),
        identity_(std::move(identity)),
        registry_(registry),
        stop_(std::move(stop)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    AvroPlan& plan = plans_.For(row.table, options_, identity_);
    if (plan.key_schema.text == nullptr && !row.table->key.empty() &&
        parts_ != AvroParts::kValues) {
      TM_ASSIGN(plan.key_schema, Register(plan.table, "-key", AvroKeySchema(plan.table, options_)));
    }
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    out.Append(plan.key_schema.frame);
    TM_TRY(plan.WriteRecord(row.table->key, row.cells, out));
    const size_t key_size = out.size() - offset;
    if (options_.envelope == Envelope::kKeyOnly || parts_ == AvroParts::kKeys) {
      EndMessage(row, offset, key_size, batch);
      return {};
    }

    const bool names_unavailable = options_.always_names_unavailable || HasUnavailable(row.cells);
    const TableVersion* before = row.before_table == nullptr ? row.table : row.before_table;
    const bool is_usual =
        before == row.table && names_unavailable == options_.always_names_unavailable;
    RegisteredSchema& schema =
        is_usual ? plan.value_schema : plan.other_value_schemas[{before, names_unavailable}];
    if (schema.text == nullptr) {
      TM_ASSIGN(schema,
                Register(plan.table, "-value",
                         AvroValueSchema(plan.table, *before, options_, names_unavailable)));
    }
    out.Append(schema.frame);
    TM_TRY(WriteEnvelope(row, plan, out));
    if (options_.envelope == Envelope::kBare) {
      out.Append(row.operation == Operation::kDelete ? "\2\1" : std::string_view(&kAvroNull, 1));
    }
    if (names_unavailable) WriteUnavailable(row, out);
    EndMessage(row, offset, key_size, batch).schema = schema.text;
    return {};
  }

  Status EncodeNotice(const Row& notice, MessageBatch& batch) override {
    const TableVersion& table = *notice.table;
    const std::string bounds = BoundsAsJson(notice);
    TM_ASSIGN(const RegisteredSchema schema,
              Register(table, "-notice", AvroNoticeSchema(table, options_, !bounds.empty())));
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    out.Append(schema.frame);
    for (const Operation field : {Operation::kTruncate, Operation::kDrop}) {
      out.Append(notice.operation == field ? kAvroPresent : kAvroNull);
      if (notice.operation != field) continue;
      WriteString(table.topic, out);
      notice.cells.empty() ? out.Append(kAvroNull) : WriteString(PartitionLabel(notice), out);
      if (options_.is_sharded) WriteLong(options_.shard, out);
      if (!bounds.empty()) WriteString(bounds, out);
    }
    WriteString(timestamp_.Plain(notice.timestamp), out);
    if (options_.has_each_change) WriteLong(notice.place.seq, out);
    EndNotice(notice, offset, batch).schema = schema.text;
    return {};
  }

  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view topic) override {
    if (options_.embeds_schemas) return ResolvedObject(resolved);
    return AvroResolvedMessage(resolved, topic, options_, registry_, stop_);
  }

 private:
  Result<RegisteredSchema> Register(const TableVersion& table, const char* suffix,
                                    std::string schema) {
    return registry_.Register(EscapeTopic(options_.avro_schema_prefix + table.topic) + suffix,
                              std::move(schema), stop_);
  }

  Status WriteEnvelope(const Row& row, AvroPlan& plan, Bytes& out) {
    const bool is_enriched = options_.envelope == Envelope::kEnriched;
    const bool is_bare = options_.envelope == Envelope::kBare;
    if (HasBefore(plan.table, options_)) {
      const bool has_before = row.before_table != nullptr;
      AvroPlan& old = has_before ? plans_.For(row.before_table, options_, identity_) : plan;
      TM_TRY(old.WriteRow(has_before, row.before, out));
    }
    if (!is_bare) TM_TRY(plan.WriteRow(row.operation != Operation::kDelete, row.cells, out));
    if (options_.updated && !is_enriched) WriteString(timestamp_.Plain(row.timestamp), out);
    if (options_.mvcc_timestamp && !is_enriched)
      WriteString(timestamp_.Plain(row.written_at()), out);
    if (options_.has_resolved) out.Append(kAvroNull);
    if (is_bare) TM_TRY(plan.WriteRow(true, row.cells, out));
    if (options_.enriched_source) WriteSource(row, plan, out);
    if (is_enriched) {
      WriteLong(Timestamp::Now().wall_nanos, out);
      const char operation = EnrichedOperation(row.operation);
      WriteString({&operation, 1}, out);
    }
    if (options_.shard_in_value) WriteLong(options_.shard, out);
    if (HasSeq(plan.table, options_)) WriteLong(row.place.seq, out);
    if (!options_.key_in_value) return {};
    out.Append(row.table->key.empty() ? kAvroNull : kAvroPresent);
    return plan.WriteRecord(row.table->key, row.cells, out);
  }

  void WriteSource(const Row& row, const AvroPlan& plan, Bytes& out) {
    out.Append(kAvroPresent);
    out.Append(plan.source.view());
    if (options_.mvcc_timestamp) {
      WriteString(timestamp_.Plain(row.written_at()), out);
    } else {
      out.Append(kAvroNull);
    }
    if (options_.updated) {
      WriteString(timestamp_.Plain(row.timestamp), out);
      WriteLong(row.timestamp.wall_nanos, out);
    } else {
      out.Append(kAvroNull);
      out.Append(kAvroNull);
    }
  }

  void WriteUnavailable(const Row& row, Bytes& out) {
    unavailable_.clear();
    for (size_t position = 0; position < row.cells.size(); ++position) {
      if (row.cells[position].is_unavailable()) unavailable_.push_back(position);
    }
    if (unavailable_.empty()) return out.Append(kAvroNull);
    WriteNames(*row.table, unavailable_, out);
  }

  const AvroParts parts_;
  const EncoderOptions options_;
  const FeedIdentity identity_;
  SchemaRegistry& registry_;
  const std::stop_token stop_;
  Plans<AvroPlan> plans_;
  TimestampText timestamp_;
  std::vector<size_t> unavailable_;
};

}  // namespace

std::unique_ptr<Encoder> MakeAvroEncoder(const EncoderOptions& options,
                                         const FeedIdentity& identity, SchemaRegistry& registry,
                                         std::stop_token stop, AvroParts parts) {
  return std::make_unique<AvroEncoder>(options, identity, registry, std::move(stop), parts);
}

Result<std::string> AvroResolvedMessage(Timestamp resolved, std::string_view topic,
                                        const EncoderOptions& options, SchemaRegistry& registry,
                                        const std::stop_token& stop) {
  TM_ASSIGN(const RegisteredSchema schema,
            registry.Register(EscapeTopic(topic) + "-resolved", AvroResolvedSchema(topic, options),
                              stop));
  Bytes out;
  WriteString(resolved.ToString(), out);
  return schema.frame + std::string(out.view());
}

}  // namespace tidemark
