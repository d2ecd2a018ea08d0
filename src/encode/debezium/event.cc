#include "encode/debezium/event.h"

#include <algorithm>
#include <utility>

namespace tidemark {
namespace {

constexpr std::array kTransactionFields{EventField::kTransactionId, EventField::kTotalOrder,
                                        EventField::kTableOrder};

ConnectSchema StructOf(std::string name, std::span<const EventField> fields) {
  ConnectSchema schema{ConnectSchema::Kind::kStruct, std::move(name), 1};
  for (const EventField field : fields) schema.members.push_back(DebeziumEvent::SchemaOf(field));
  return schema;
}

}  // namespace

DebeziumEvent::DebeziumEvent(const EncoderOptions& options) : options_(options) {
  for (size_t index = 0; index < schemas_.size(); ++index) {
    const auto field = static_cast<EventField>(index);
    schemas_.at(index) = SchemaOf(field);
    labels_.at(index) = JsonString(NameOf(field)) + ":";
    if (field <= EventField::kXmin) source_.push_back(field);
  }
  if (options.updated) source_.push_back(EventField::kUpdated);
  if (options.mvcc_timestamp) source_.push_back(EventField::kWritten);
  if (options.updated && options.has_each_change) source_.push_back(EventField::kSeq);
}

ConnectSchema DebeziumEvent::SchemaOf(EventField field) {
  using enum EventField;
  constexpr std::array kTexts{kVersion,  kConnector, kName,  kSnapshot,      kDatabase,
                              kSequence, kSchema,    kTable, kTransactionId, kOperation,
                              kUpdated,  kWritten,   kTopic};
  constexpr std::array kRequired{kVersion,    kConnector,  kName,     kCommitMillis,
                                 kDatabase,   kSchema,     kTable,    kTransactionId,
                                 kTotalOrder, kTableOrder, kOperation};
  ConnectSchema schema{.kind = std::ranges::count(kTexts, field) != 0 ? ConnectSchema::Kind::kString
                                                                      : ConnectSchema::Kind::kInt64,
                       .is_optional = std::ranges::count(kRequired, field) == 0,
                       .field = std::string(NameOf(field))};
  if (field != kSnapshot) return schema;
  schema.name = "io.debezium.data.Enum";
  schema.version = 1;
  schema.parameters = {
      {"allowed",
       "true,first,first_in_data_collection,last_in_data_collection,last,false,incremental"}};
  schema.default_json = R"("false")";
  return schema;
}

ConnectSchema DebeziumEvent::SourceSchema() const {
  return StructOf("io.debezium.connector.postgresql.Source", source_).As("source");
}

ConnectSchema DebeziumEvent::TransactionSchema() {
  return StructOf("event.block", kTransactionFields).Optional().As("transaction");
}

DebeziumEvent::Value DebeziumEvent::ValueOf(EventField field) {
  const LogPlace& place = row_->place;
  const TablePath& path = table_->path;
  const int64_t committed = row_->timestamp.wall_nanos;
  const auto text = [](std::string_view value) { return Value{value.empty(), 0, value}; };
  const auto number = [](int64_t value) { return Value{false, value}; };
  const auto unless_zero = [](uint64_t value) {
    return Value{value == 0, static_cast<int64_t>(value)};
  };
  switch (field) {
    case EventField::kVersion:
      return text(TIDEMARK_VERSION);
    case EventField::kConnector:
      return text("postgresql");
    case EventField::kName:
      return text(options_.debezium.name.empty() ? path.database : options_.debezium.name);
    case EventField::kCommitMillis:
      return number(committed / 1'000'000);
    case EventField::kSnapshot:
      return text(row_->operation == Operation::kScan ? "true" : "false");
    case EventField::kDatabase:
      return text(path.database);
    case EventField::kSequence:
      return text(Sequence());
    case EventField::kCommitMicros:
      return number(committed / 1000);
    case EventField::kCommitNanos:
      return number(committed);
    case EventField::kSchema:
      return text(path.schema);
    case EventField::kTable:
      return text(path.name);
    case EventField::kXid:
      return unless_zero(place.xid);
    case EventField::kLsn:
      return unless_zero(place.lsn);
    case EventField::kXmin:
      return {true};
    case EventField::kTransactionId:
      text_.Clear();
      WriteInteger(place.xid, text_);
      text_.Append(':');
      WriteInteger(static_cast<int64_t>(place.lsn), text_);
      return text(place.order == 0 ? "" : text_.view());
    case EventField::kTotalOrder:
      return unless_zero(place.order);
    case EventField::kTableOrder:
      return unless_zero(place.table_order);
    case EventField::kOperation:
      return text(DebeziumOperation(row_->operation));
    case EventField::kMillis:
      return number(now_nanos_ / 1'000'000);
    case EventField::kMicros:
      return number(now_nanos_ / 1000);
    case EventField::kNanos:
      return number(now_nanos_);
    case EventField::kUpdated:
      return text(timestamp_.Plain(row_->timestamp));
    case EventField::kWritten:
      return text(timestamp_.Plain(row_->written_at()));
    case EventField::kSeq:
      return number(place.seq);
    case EventField::kShard:
      return number(options_.shard);
    case EventField::kTopic:
      break;
  }
  return text(table_->topic);
}

// A JSON array of two log positions, each as a string.
std::string_view DebeziumEvent::Sequence() {
  const LogPlace& place = row_->place;
  if (place.lsn == 0) return "";
  text_.Clear();
  char separator = '[';
  for (const uint64_t lsn : {place.last_commit_lsn, place.lsn}) {
    text_.Append(std::exchange(separator, ','));
    text_.Append(lsn == 0 ? "null" : "\"");
    if (lsn == 0) continue;
    WriteInteger(static_cast<int64_t>(lsn), text_);
    text_.Append('"');
  }
  text_.Append(']');
  return text_.view();
}

void DebeziumEvent::WriteMember(EventField field, ConnectWriter& out) {
  const auto index = static_cast<size_t>(field);
  WriteValue(field, schemas_[index], out.Field(labels_[index]));
}

void DebeziumEvent::WriteValue(EventField field, const ConnectSchema& schema, ConnectWriter& out) {
  const Value value = ValueOf(field);
  if (value.is_null && schema.is_optional) return out.Null(schema);
  out.Present(schema);
  schema.kind == ConnectSchema::Kind::kString ? out.String(value.text) : out.Integer(value.number);
}

std::string_view DebeziumEvent::TextOf(EventField field) {
  const Value value = ValueOf(field);
  if (value.is_null || !value.text.empty()) return value.text;
  text_.Clear();
  WriteInteger(value.number, text_);
  return text_.view();
}

void DebeziumEvent::WriteSource(ConnectWriter& out) {
  out.Field(R"("source":)").OpenStruct();
  for (const EventField field : source_) WriteMember(field, out);
  out.CloseStruct();
}

void DebeziumEvent::WriteTransaction(ConnectWriter& out) {
  out.Field(R"("transaction":)");
  if (row_->place.order == 0) return out.Null();
  out.Present();
  out.OpenStruct();
  for (const EventField field : kTransactionFields) WriteMember(field, out);
  out.CloseStruct();
}

}  // namespace tidemark
