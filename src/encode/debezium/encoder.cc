#include "encode/debezium/encoder.h"

#include <fmt/core.h>

#include <set>

#include "row/matching_column.h"
#include "row/names.h"
#include "row/transaction_marks.h"

namespace tidemark {
namespace {

Status CheckFieldNames(const ConnectSchema& schema, std::string_view subject) {
  std::set<std::string_view> names;
  for (const ConnectSchema& member : schema.members) {
    TM_TRY(CheckFieldNames(member, subject));
    if (member.field.empty() || names.insert(member.field).second) continue;
    return Error{fmt::format("two fields of {} would have the name {}", subject, member.field),
                 "rename one of them, or leave it out with exclude_columns"};
  }
  return {};
}

ConnectSchema MarkSchema(bool is_key) {
  using enum ConnectSchema::Kind;
  using Schema = ConnectSchema;
  const std::string name = "io.debezium.connector.common.TransactionMetadata";
  const Schema id = Schema{kString}.As("id");
  if (is_key) return {kStruct, name + "Key", 1, {id}};
  const Schema table =
      Schema{kStruct,
             "event.collection",
             1,
             {Schema{kString}.As("data_collection"), Schema{kInt64}.As("event_count")}}
          .Optional();
  return {kStruct,
          name + "Value",
          1,
          {Schema{kString}.As("status"), id, Schema{kInt64}.Optional().As("event_count"),
           Schema{kArray, "", 0, {table}}.Optional().As("data_collections"),
           Schema{kInt64}.As("ts_ms")}};
}

void WriteMarkCounts(const Row& mark, ConnectWriter& out) {
  out.Field(R"("event_count":)").Present();
  out.Integer(text_forms::ReadInteger(mark.cells[kMarkCount].text));
  out.Field(R"("data_collections":)").Present();
  out.OpenArray();
  const std::vector<std::string_view> parts = SplitKey(mark.cells[kMarkTables].text);
  for (size_t part = 0; part + 1 < parts.size(); part += 2) {
    out.Element().Present();
    out.OpenStruct();
    out.Field(R"("data_collection":)").String(parts[part]);
    out.Field(R"("event_count":)").Integer(text_forms::ReadInteger(parts[part + 1]));
    out.CloseStruct();
  }
  out.CloseArray();
}

}  // namespace

Status DebeziumEncoder::Encode(const Row& row, MessageBatch& batch) {
  Plan& plan = PlanFor(row, batch);
  return row.table->marks_transactions ? EncodeMark(row, plan, batch) : EncodeRow(row, plan, batch);
}

Status DebeziumEncoder::EncodeNotice(const Row& /*notice*/, MessageBatch& /*batch*/) { return {}; }

Result<std::string> DebeziumEncoder::EncodeResolved(Timestamp resolved, std::string_view topic) {
  if (options_.format != Format::kAvro || options_.embeds_schemas) return ResolvedObject(resolved);
  return AvroResolvedMessage(resolved, topic, options_, *shared_.registry, stop_);
}

DebeziumEncoder::Plan& DebeziumEncoder::PlanFor(const Row& row, MessageBatch& batch) {
  const TableVersion& version = *row.table;
  const TablePath* partition =
      options_.envelope == Envelope::kOutbox ? nullptr : row.place.partition;
  const PlanKey key{&version, partition};
  if (last_plan_ == nullptr || key != last_key_) {
    last_plan_ = &plans_[key];
    last_key_ = key;
  }
  std::unique_ptr<Plan>& plan = *last_plan_;
  if (plan == nullptr && partition == nullptr)
    plan = std::make_unique<Plan>(version, version, options_, std::span<const size_t>());
  if (plan == nullptr) {
    const std::string topic =
        DebeziumTopic((options_.debezium.name.empty() ? partition->database + "." : "") +
                      partition->schema + "." + partition->name);
    plan = std::make_unique<Plan>(version, Route(version, topic, *partition, batch), options_,
                                  std::span<const size_t>());
  }
  if (batch.messages.empty()) event_.ReadClock();
  event_.Begin(row, plan->table);
  if (row.operation > Operation::kDelete) return *plan;
  missing_.clear();
  plan->columns.FindMissing(row.cells, row.operation != Operation::kDelete, missing_);
  if (row.before_table != nullptr && !HasUnavailable(row.before))
    plan->columns.FindMissing(OldCellsOf(row), true, missing_);
  if (missing_.empty()) return *plan;
  std::unique_ptr<Plan>& loosened = plan->loosened[missing_];
  if (loosened == nullptr)
    loosened = std::make_unique<Plan>(version, plan->table, options_, missing_);
  return *loosened;
}

Result<DebeziumEncoder::Framing> DebeziumEncoder::Frame(Converter converter,
                                                        const ConnectSchema& schema,
                                                        const std::string& subject) {
  TM_TRY(CheckFieldNames(schema, subject));
  if (converter == Converter::kJsonWithSchemas)
    return Framing{false, R"({"schema":)" + schema.ToJson() + R"(,"payload":)", "}"};
  if (converter != Converter::kAvro) return Framing();
  TM_ASSIGN(const RegisteredSchema registered,
            shared_.registry->Register(subject, schema.ToAvro(), stop_));
  return Framing{true, registered.frame, "", registered.text};
}

const TableVersion& DebeziumEncoder::Route(const TableVersion& table, const std::string& topic,
                                           const TablePath& path, MessageBatch& batch) {
  const TableVersion& routed = shared_.routes.To(table, topic, path);
  batch.topic_changes.push_back({&routed, true});
  return routed;
}

[[gnu::noinline]] Status DebeziumEncoder::FrameKey(const TableVersion& table, Plan& plan) {
  const ConnectSchema schema =
      table.marks_transactions
          ? MarkSchema(true)
          : plan.columns.SchemaOf(DebeziumSchemaName(plan.topic, "Key", options_), table.key);
  TM_ASSIGN(plan.key, Frame(options_.key_converter(), schema, plan.topic + "-key"));
  return {};
}

Result<size_t> DebeziumEncoder::WriteKey(const Row& row, Plan& plan, Bytes& out) {
  const std::vector<size_t>& key = row.table->key;
  if (key.empty()) return 0;
  if (!plan.key) TM_TRY(FrameKey(*row.table, plan));
  const size_t offset = out.size();
  ConnectWriter writer = plan.key->Open(out);
  TM_TRY(plan.columns.WriteStruct(key, row.cells, writer));
  out.Append(plan.key->end);
  return out.size() - offset;
}

std::span<const Cell> DebeziumEncoder::OldCellsOf(const Row& row) {
  const TableVersion& table = *row.table;
  if (row.before_table == nullptr || HasUnavailable(row.before)) {
    const bool has_key = row.operation == Operation::kDelete && !table.key.empty() &&
                         !row.cells[table.key.front()].is_null();
    return has_key ? row.cells : std::span<const Cell>();
  }
  return AlignBefore(row, cells_);
}

Status DebeziumEncoder::AddMessage(const Row& row, Plan& plan, size_t offset, size_t key_size,
                                   MessageBatch& batch) {
  Message& message = EndMessage(row, offset, key_size, batch);
  message.table = &plan.table;
  if (message.value_size != 0 && plan.value) message.schema = plan.value->schema;
  if (row.other_key.empty()) return {};
  cells_.resize(row.cells.size());
  for (size_t part = 0; part < row.other_key.size(); ++part)
    cells_[row.table->key[part]] = row.other_key[part];
  header_.Clear();
  ConnectWriter writer(false, header_);
  TM_TRY(plan.columns.WriteStruct(row.table->key, cells_, writer));
  batch.AddHeader(row.operation == Operation::kDelete ? "__debezium.newkey" : "__debezium.oldkey",
                  header_.view());
  return {};
}

Status DebeziumEncoder::AddTombstone(const Row& row, Plan& plan, MessageBatch& batch) {
  const Message last = batch.messages.back();
  const size_t offset = batch.bytes.size();
  Repeat(last.offset, last.key_size, batch.bytes);
  return AddMessage(row, plan, offset, last.key_size, batch);
}

Status DebeziumEncoder::EncodeMark(const Row& mark, Plan& plan, MessageBatch& batch) {
  if (!plan.value) {
    ConnectSchema schema = MarkSchema(false);
    if (options_.topic_in_value)
      schema.members.push_back(DebeziumEvent::SchemaOf(EventField::kTopic));
    TM_ASSIGN(plan.value, Frame(options_.value_converter(), schema, plan.topic + "-value"));
  }
  const size_t offset = batch.bytes.size();
  TM_ASSIGN(const size_t key_size, WriteKey(mark, plan, batch.bytes));
  const bool is_end = !mark.cells[kMarkCount].is_null();
  ConnectWriter out = plan.value->Open(batch.bytes);
  out.OpenStruct();
  out.Field(R"("status":)").String(is_end ? "END" : "BEGIN");
  out.Field(R"("id":)").String(mark.cells[kMarkId].text);
  if (is_end) {
    WriteMarkCounts(mark, out);
  } else {
    out.Field(R"("event_count":)").Null();
    out.Field(R"("data_collections":)").Null();
  }
  out.Field(R"("ts_ms":)").Integer(mark.timestamp.wall_nanos / 1'000'000);
  if (options_.topic_in_value) event_.WriteMember(EventField::kTopic, out);
  out.CloseStruct();
  batch.bytes.Append(plan.value->end);
  return AddMessage(mark, plan, offset, key_size, batch);
}

std::string DebeziumKeyForm(const TableVersion& table, const EncoderOptions& options) {
  const Converter converter = options.key_converter();
  std::string form = fmt::format("debezium {}", static_cast<int>(converter));
  if (options.envelope == Envelope::kOutbox) return form + options.debezium.outbox.key_column;
  DebeziumColumns columns(table, options);
  if (converter != Converter::kJson) return form + columns.SchemaOf("", table.key).ToJson();
  for (const size_t position : table.key)
    form += JsonString(table.columns[position].name) + columns.writer(position).Form();
  return form;
}

}  // namespace tidemark
