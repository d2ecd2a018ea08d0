#include "base/json_string.h"
#include "base/text.h"
#include "encode/enriched.h"
#include "encode/formats.h"
#include "encode/json/connect_schema.h"
#include "encode/json/plan.h"

namespace tidemark {
namespace {

struct EnrichedPlan : JsonPlan {
  EnrichedPlan(const TableVersion& version, const EncoderOptions& options,
               const FeedIdentity& identity)
      : JsonPlan(version, options) {
    std::map<std::string, std::string> members = SourceTexts(table, options, identity);
    for (auto& [name, value] : members) value = JsonString(value);
    std::vector<std::string> names;
    names.reserve(table.key.size());
    for (const size_t position : table.key)
      names.push_back(JsonString(table.columns[position].name));
    members["primary_keys"] = "[" + Join(names, ", ") + "]";
    for (const auto& [name, value] : members) {
      std::string& part = name < "mvcc_timestamp" ? source_head : source_tail;
      part += (part.empty() ? "" : ", ") + JsonString(name) + ": " + value;
    }
    if (options.enriched_schema) key_schema = ConnectKeySchema(table);
  }

  // The members of `source` that sort before mvcc_timestamp, and those after it.
  std::string source_head;
  std::string source_tail;
  std::string key_schema;
  std::map<const TableVersion*, std::string> value_schemas;  // By the table version of `before`.
};

class EnrichedEncoder final : public Encoder {
 public:
  EnrichedEncoder(EncoderOptions options, FeedIdentity identity)
      : Encoder(options), options_(std::move(options)), identity_(std::move(identity)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    EnrichedPlan& plan = plans_.For(row.table, options_, identity_);
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    if (!row.table->key.empty()) {
      OpenPayload(out);
      plan.WriteObject(plan.key_columns, row.cells, out);
      ClosePayload(plan.key_schema, out);
    }
    const size_t key_size = out.size() - offset;

    const TableVersion* before = row.before_table == nullptr ? row.table : row.before_table;
    std::string& schema = plan.value_schemas[before];
    if (options_.enriched_schema && schema.empty()) {
      schema = ConnectValueSchema(*row.table, *before, options_);
    }
    OpenPayload(out);
    WriteValue(row, plan, out);
    ClosePayload(schema, out);
    EndMessage(row, offset, key_size, batch);
    return {};
  }

  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view /*topic*/) override {
    return ResolvedObject(resolved);
  }

 private:
  void OpenPayload(Bytes& out) const {
    if (options_.enriched_schema) out.Append(R"({"payload": )");
  }

  void ClosePayload(std::string_view schema, Bytes& out) const {
    if (!options_.enriched_schema) return;
    out.Append(R"(, "schema": )");
    out.Append(schema);
    out.Append('}');
  }

  void WriteValue(const Row& row, EnrichedPlan& plan, Bytes& out) {
    ObjectWriter object(out);
    plan.WriteAfter(row, object.Label(R"("after": )"));
    if (HasBefore(plan.table, options_)) {
      const auto plan_of = [&](const TableVersion* old) -> EnrichedPlan& {
        return plans_.For(old, options_, identity_);
      };
      JsonPlan::WriteBefore(row, plan_of, object.Label(R"("before": )"));
    }
    if (options_.key_in_value && row.table->key.empty()) {
      object.Label(R"("key": null)");
    } else if (options_.key_in_value) {
      plan.WriteObject(plan.key_columns, row.cells, object.Label(R"("key": )"));
    }
    object.Label(R"("op": ")").Append(EnrichedOperation(row.operation));
    out.Append('"');
    if (HasSeq(plan.table, options_)) WriteInteger(row.place.seq, object.Label(R"("seq": )"));
    if (options_.shard_in_value) WriteInteger(options_.shard, object.Label(R"("shard": )"));
    if (options_.enriched_source) WriteSource(row, plan, object.Label(R"("source": )"));
    if (options_.topic_in_value) object.Label(R"("topic": )").Append(plan.topic);
    WriteInteger(Timestamp::Now().wall_nanos, object.Label(R"("ts_ns": )"));
    if (HasUnavailable(row.cells)) WriteUnavailable(row, object.Label(R"("unavailable": )"));
    object.Close();
  }

  void WriteSource(const Row& row, const EnrichedPlan& plan, Bytes& out) {
    ObjectWriter source(out);
    source.Label(plan.source_head);
    if (options_.mvcc_timestamp) {
      source.Label(R"("mvcc_timestamp": )").Append(timestamp_.Quoted(row.written_at()));
    }
    source.Label(plan.source_tail);
    if (options_.updated) {
      source.Label(R"("ts_hlc": )").Append(timestamp_.Quoted(row.timestamp));
      WriteInteger(row.timestamp.wall_nanos, source.Label(R"("ts_ns": )"));
    }
    source.Close();
  }

  const EncoderOptions options_;
  const FeedIdentity identity_;
  Plans<EnrichedPlan> plans_;
  TimestampText timestamp_;
};

}  // namespace

std::unique_ptr<Encoder> MakeEnrichedEncoder(const EncoderOptions& options,
                                             const FeedIdentity& identity) {
  return std::make_unique<EnrichedEncoder>(options, identity);
}

}  // namespace tidemark
