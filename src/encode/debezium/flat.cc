// The row alone, as Debezium's transform ExtractNewRecordState gives it.

#include "encode/debezium/encoder.h"

namespace tidemark {
namespace {

class FlatEncoder final : public DebeziumEncoder {
 public:
  FlatEncoder(const EncoderOptions& given, SharedEncoding& shared, std::stop_token stop)
      : DebeziumEncoder(given, shared, std::move(stop)), deletes_(given.debezium.flat_deletes) {
    for (const auto& [field, name] : given.debezium.flat_fields.list) Add(field, name);
    if (given.updated) Add(EventField::kUpdated, "__ts_hlc");
    if (given.updated && given.has_each_change) Add(EventField::kSeq, "__seq");
    if (given.mvcc_timestamp) Add(EventField::kWritten, "__mvcc_timestamp");
    if (given.shard_in_value) Add(EventField::kShard, "__shard");
    if (given.topic_in_value) Add(EventField::kTopic, "__topic");
  }

 private:
  struct Added {
    EventField field;
    ConnectSchema schema;
    std::string label;
  };

  void Add(EventField field, std::string_view name) {
    ConnectSchema schema =
        DebeziumEvent::SchemaOf(field).Optional().As(DebeziumFieldName(name, options()));
    schema.default_json.clear();
    added_.push_back({field, schema, JsonString(schema.field) + ":"});
  }

  bool rewrites() const { return deletes_ >= FlatDeletes::kRewrite; }

  Status EncodeRow(const Row& row, Plan& plan, MessageBatch& batch) override {
    const bool is_delete = row.operation == Operation::kDelete;
    if (is_delete && deletes_ == FlatDeletes::kDrop) return {};
    const size_t offset = batch.bytes.size();
    TM_ASSIGN(const size_t key_size, WriteKey(row, plan, batch.bytes));
    if (!is_delete || rewrites()) TM_TRY(WriteValue(row, plan, batch.bytes));
    TM_TRY(AddMessage(row, plan, offset, key_size, batch));
    AddHeaders(batch);
    if (!is_delete || deletes_ != FlatDeletes::kRewriteWithTombstone) return {};
    TM_TRY(AddTombstone(row, plan, batch));
    AddHeaders(batch);
    return {};
  }

  void AddHeaders(MessageBatch& batch) {
    for (const auto& [field, name] : options().debezium.flat_headers.list) {
      if (const std::string_view text = event().TextOf(field); !text.empty())
        batch.AddHeader(name, text);
    }
  }

  ConnectSchema SchemaOf(const Plan& plan) const {
    ConnectSchema schema = plan.columns.SchemaOf(DebeziumSchemaName(plan.topic, "Value", options()),
                                                 plan.columns.shown());
    if (rewrites()) schema.members.push_back(ConnectSchema().Optional().As("__deleted"));
    for (const Added& added : added_) schema.members.push_back(added.schema);
    return schema;
  }

  Status WriteValue(const Row& row, Plan& plan, Bytes& bytes) {
    if (!plan.value) {
      TM_ASSIGN(plan.value,
                Frame(options().value_converter(), SchemaOf(plan), plan.topic + "-value"));
    }
    const bool is_delete = row.operation == Operation::kDelete;
    const std::span<const Cell> old = is_delete ? OldCellsOf(row) : std::span<const Cell>();
    ConnectWriter out = plan.value->Open(bytes);
    out.OpenStruct();
    TM_TRY(plan.columns.WriteFields(plan.columns.shown(), old.empty() ? row.cells : old, out));
    if (rewrites()) {
      out.Field(R"("__deleted":)").Present();
      out.String(is_delete ? "true" : "false");
    }
    for (const Added& added : added_)
      event().WriteValue(added.field, added.schema, out.Field(added.label));
    out.CloseStruct();
    bytes.Append(plan.value->end);
    return {};
  }

  const FlatDeletes deletes_;
  std::vector<Added> added_;
};

}  // namespace

std::unique_ptr<Encoder> MakeFlatEncoder(const EncoderOptions& options, SharedEncoding& shared,
                                         std::stop_token stop) {
  return std::make_unique<FlatEncoder>(options, shared, std::move(stop));
}

}  // namespace tidemark
