// Debezium's own envelope, with the rows before and after a change.

#include <fmt/core.h>

#include <array>

#include "encode/debezium/encoder.h"

namespace tidemark {
namespace {

constexpr std::array kEnvelopeFields{EventField::kOperation, EventField::kMillis,
                                     EventField::kMicros, EventField::kNanos};

class EnvelopeEncoder final : public DebeziumEncoder {
 public:
  using DebeziumEncoder::DebeziumEncoder;

  // Debezium has no operation for a drop. A drop is sent as a truncate, which has the same effect
  // on a consumer's rows.
  Status EncodeNotice(const Row& notice, MessageBatch& batch) override {
    const bool is_part = !notice.cells.empty() && notice.place.partition == nullptr;
    if (is_part || options().is_sharded) {
      return Error{
          fmt::format("the Debezium envelope has no form for the {} of {} alone",
                      NoticeWord(notice),
                      is_part ? "the partition " + PartitionLabel(notice)
                              : notice.table->topic + " on one shard"),
          fmt::format("remove its rows from the consumers' copy, and resume with on_{}='ignore'",
                      NoticeWord(notice))};
    }
    Plan& plan = PlanFor(notice, batch);
    const size_t offset = batch.bytes.size();
    TM_TRY(WriteValue(notice, plan, batch.bytes));
    TM_TRY(AddMessage(notice, plan, offset, 0, batch));
    batch.messages.back().is_notice = true;
    return {};
  }

 private:
  [[gnu::flatten]] Status EncodeRow(const Row& row, Plan& plan, MessageBatch& batch) override {
    const size_t offset = batch.bytes.size();
    TM_ASSIGN(const size_t key_size, WriteKey(row, plan, batch.bytes));
    TM_TRY(WriteValue(row, plan, batch.bytes));
    TM_TRY(AddMessage(row, plan, offset, key_size, batch));
    if (row.operation != Operation::kDelete || !options().has_tombstones) return {};
    return AddTombstone(row, plan, batch);
  }

  ConnectSchema SchemaOf(const Plan& plan) {
    const auto named = [&](const char* last) {
      return DebeziumSchemaName(plan.topic, last, options());
    };
    const ConnectSchema row =
        plan.columns.SchemaOf(named("Value"), plan.columns.shown()).Optional();
    ConnectSchema schema{ConnectSchema::Kind::kStruct,
                         named("Envelope"),
                         2,
                         {ConnectSchema(row).As("before"), ConnectSchema(row).As("after"),
                          event().SourceSchema(), DebeziumEvent::TransactionSchema()}};
    for (const EventField field : kEnvelopeFields)
      schema.members.push_back(DebeziumEvent::SchemaOf(field));
    if (options().key_in_value)
      schema.members.push_back(
          plan.columns.SchemaOf(named("Key"), plan.table.key).Optional().As("key"));
    if (options().shard_in_value)
      schema.members.push_back(DebeziumEvent::SchemaOf(EventField::kShard));
    if (options().topic_in_value)
      schema.members.push_back(DebeziumEvent::SchemaOf(EventField::kTopic));
    return schema;
  }

  [[gnu::noinline]] Status FrameValue(Plan& plan) {
    TM_ASSIGN(plan.value,
              Frame(options().value_converter(), SchemaOf(plan), plan.topic + "-value"));
    return {};
  }

  Status WriteValue(const Row& row, Plan& plan, Bytes& bytes) {
    if (!plan.value) TM_TRY(FrameValue(plan));
    const bool is_notice = IsNotice(row.operation);
    const std::span<const Cell> none;
    const std::vector<size_t>& shown = plan.columns.shown();
    ConnectWriter out = plan.value->Open(bytes);
    out.OpenStruct();
    TM_TRY(WriteRow(plan, shown, is_notice ? none : OldCellsOf(row), out.Field(R"("before":)")));
    TM_TRY(WriteRow(plan, shown, row.operation >= Operation::kDelete ? none : row.cells,
                    out.Field(R"("after":)")));
    WriteEvent(row, plan.stencil, out);
    const bool is_plain = options().value_converter() == Converter::kJson;
    if (is_plain && row.operation == Operation::kDrop) out.Field(R"("dropped":)").Boolean(true);
    if (options().key_in_value && !(is_plain && is_notice)) {
      const std::vector<size_t>& key = row.table->key;
      TM_TRY(
          WriteRow(plan, key, is_notice || key.empty() ? none : row.cells, out.Field(R"("key":)")));
    }
    if (options().shard_in_value) event().WriteMember(EventField::kShard, out);
    if (options().topic_in_value) event().WriteMember(EventField::kTopic, out);
    if (is_plain && HasUnavailable(row.cells))
      WriteUnavailable(row, out.Field(R"("unavailable":)").out());
    out.CloseStruct();
    bytes.Append(plan.value->end);
    return {};
  }

  void WriteEvent(const Row& row, EventStencil& stencil, ConnectWriter& out) {
    const bool has_stencil = !out.is_avro() && !event().has_extras();
    if (has_stencil && stencil.Write(row, event().now_nanos(), out.out())) return;
    WriteWholeEvent(row, has_stencil ? &stencil : nullptr, out);
  }

  [[gnu::noinline]] void WriteWholeEvent(const Row& row, EventStencil* stencil,
                                         ConnectWriter& out) {
    const size_t start = out.out().size();
    event().WriteSource(out);
    event().WriteTransaction(out);
    for (const EventField field : kEnvelopeFields) event().WriteMember(field, out);
    if (stencil != nullptr) stencil->Cut(out.out().view().substr(start), row, event().now_nanos());
  }

  static Status WriteRow(Plan& plan, std::span<const size_t> positions, std::span<const Cell> cells,
                         ConnectWriter& out) {
    if (cells.empty()) {
      out.Null();
      return {};
    }
    out.Present();
    return plan.columns.WriteStruct(positions, cells, out);
  }
};

}  // namespace

std::unique_ptr<Encoder> MakeEnvelopeEncoder(const EncoderOptions& options, SharedEncoding& shared,
                                             std::stop_token stop) {
  return std::make_unique<EnvelopeEncoder>(options, shared, std::move(stop));
}

}  // namespace tidemark
