// An event for each row that is inserted into an outbox table, as Debezium's EventRouter gives it.

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "encode/debezium/encoder.h"
#include "row/names.h"

namespace tidemark {
namespace {

constexpr size_t kOutboxTopicsMax = 10'000;

// The positions of an outbox's columns in one table version.
struct OutboxColumns {
  static Result<OutboxColumns> Find(const TableVersion& table, const OutboxConfig& config) {
    const auto find = [&](const std::string& name) -> Result<size_t> {
      if (const auto position = table.FindColumn(name)) return *position;
      return Error{fmt::format("the outbox {} has no column {}", table.path.name, name),
                   "name its columns in outbox_config, and give other tables a feed of their own"};
    };
    OutboxColumns columns;
    TM_ASSIGN(columns.id, find(config.id_column));
    TM_ASSIGN(columns.key, find(config.key_column));
    TM_ASSIGN(columns.payload, find(config.payload_column));
    TM_ASSIGN(columns.route, find(config.route_column));
    for (const OutboxConfig::Placement& placement : config.placements) {
      TM_ASSIGN(columns.placed.emplace_back(), find(placement.column));
    }
    if (config.timestamp_column.empty()) return columns;
    TM_ASSIGN(columns.timestamp, find(config.timestamp_column));
    const TypeKind kind = table.columns[*columns.timestamp].type.kind;
    if (kind == TypeKind::kInteger || kind == TypeKind::kTimestamp ||
        kind == TypeKind::kTimestampTz)
      return columns;
    return Error{fmt::format("the column {} of the outbox {} holds no time",
                             config.timestamp_column, table.path.name),
                 "name a timestamp, or an integer of milliseconds"};
  }

  size_t id = 0;
  size_t key = 0;
  size_t payload = 0;
  size_t route = 0;
  std::optional<size_t> timestamp;
  std::vector<size_t> placed;
};

// This uses nlohmann, since simdjson would refuse an integer beyond 64 bits.
bool IsJsonContainer(std::string_view text) {
  text = Trim(text);
  return (text.starts_with('{') || text.starts_with('[')) && nlohmann::json::accept(text);
}

// Copies valid JSON without its spaces. Members that are null are left out, unless `keeps_nulls`.
// Numbers keep all their digits.
void AppendCompactJson(std::string_view json, bool keeps_nulls, Bytes& out) {
  size_t name = 0;  // Where the last string starts in `out`.
  for (size_t at = 0; at < json.size(); ++at) {
    const char c = json[at];
    const char last = out.empty() ? '\0' : out.view().back();
    if (c == '"') {
      size_t end = at + 1;
      while (json[end] != '"') end += json[end] == '\\' ? 2 : 1;
      name = out.size();
      out.Append(json.substr(at, end + 1 - at));
      at = end;
    } else if (c == 'n' && last == ':' && !keeps_nulls && name != 0) {
      out.Truncate(out.view()[name - 1] == ',' ? name - 1 : name);
      at += 3;
    } else if (c > ' ' && !(c == ',' && last == '{')) {
      out.Append(c);
    }
  }
}

class OutboxEncoder final : public DebeziumEncoder {
 public:
  using DebeziumEncoder::DebeziumEncoder;

 private:
  struct Destination {
    const TableVersion* table = nullptr;
    Framing key;
    Framing value;
  };
  struct Outbox {
    OutboxColumns columns;
    absl::flat_hash_map<std::string, Destination> destinations;  // By the routing column's value.
  };

  const OutboxConfig& config() const { return options().debezium.outbox; }

  Status EncodeRow(const Row& row, Plan& plan, MessageBatch& batch) override {
    if (row.operation == Operation::kUpdate && !std::exchange(has_warned_, true))
      LogWarning("a row of the outbox {} was updated; only inserts are events",
                 row.table->path.name);
    if (row.operation > Operation::kInsert) return {};
    auto outbox = outboxes_.find(&plan);
    if (outbox == outboxes_.end()) {
      TM_ASSIGN(OutboxColumns found, OutboxColumns::Find(*row.table, config()));
      outbox = outboxes_.emplace(&plan, Outbox{std::move(found)}).first;
    }
    const OutboxColumns& columns = outbox->second.columns;
    TM_ASSIGN(const Destination* to, DestinationOf(row, plan, outbox->second, batch));

    Bytes& bytes = batch.bytes;
    const size_t offset = bytes.size();
    TM_TRY(WriteAlone(row, plan, columns.key, options().key_converter(), to->key, bytes));
    const size_t key_size = bytes.size() - offset;
    const Cell& payload = row.cells[columns.payload];
    const bool has_value = !config().sends_tombstones || !payload.text.empty();
    if (has_value) {
      TM_TRY(config().has_envelope() ? WriteEnvelope(row, plan, columns, to->value, bytes)
                                     : WriteAlone(row, plan, columns.payload,
                                                  options().value_converter(), to->value, bytes));
    }
    Message& message = EndMessage(row, offset, key_size, batch);
    message.table = to->table;
    message.has_empty_key = key_size == 0 && !row.cells[columns.key].is_null();
    message.has_empty_value = message.value_size == 0 && has_value && !payload.is_null();
    if (columns.timestamp) message.time_millis = MillisOf(row, *columns.timestamp);
    TM_TRY(AddHeader(row, plan, columns.id, "id", batch));
    for (size_t index = 0; index < columns.placed.size(); ++index) {
      const OutboxConfig::Placement& placement = config().placements[index];
      if (placement.is_header)
        TM_TRY(AddHeader(row, plan, columns.placed[index], placement.name, batch));
    }
    return {};
  }

  Result<const Destination*> DestinationOf(const Row& row, Plan& plan, Outbox& outbox,
                                           MessageBatch& batch) {
    const Cell& route = row.cells[outbox.columns.route];
    route_ = route.text;
    const auto known = outbox.destinations.find(route_);
    if (known != outbox.destinations.end() && !route.is_null()) return &known->second;
    const std::string topic = DebeziumTopic(config().TopicFor(route.text));
    if (route.is_null() || topic.empty() || outbox.destinations.size() >= kOutboxTopicsMax) {
      return Error{fmt::format("its {} is empty, or would make more than {} topics",
                               config().route_column, kOutboxTopicsMax),
                   "route by another column", Retry::kAfterRemedy, ErrorKind::kUnfitRow};
    }
    Destination made;
    TM_ASSIGN(made.key,
              Frame(options().key_converter(), SchemaOf(plan, outbox.columns.key), topic + "-key"));
    TM_ASSIGN(made.value, Frame(options().value_converter(), ValueSchemaOf(plan, outbox.columns),
                                topic + "-value"));
    made.table = &Route(*row.table, topic, row.table->path, batch);
    return &(outbox.destinations[route_] = std::move(made));
  }

  static ConnectSchema SchemaOf(Plan& plan, size_t position) {
    return plan.columns.writer(position).schema();
  }

  ConnectSchema ValueSchemaOf(Plan& plan, const OutboxColumns& columns) const {
    if (!config().has_envelope()) return SchemaOf(plan, columns.payload);
    const TablePath& path = plan.table.path;
    const std::string& server =
        options().debezium.name.empty() ? path.database : options().debezium.name;
    ConnectSchema schema{
        ConnectSchema::Kind::kStruct,
        DebeziumSchemaName(fmt::format("{}.{}.{}.{}", server, path.schema, path.name, route_),
                           "Value", options()),
        0,
        {SchemaOf(plan, columns.payload).As("payload")}};
    for (size_t index = 0; index < columns.placed.size(); ++index) {
      const OutboxConfig::Placement& placement = config().placements[index];
      if (!placement.is_header)
        schema.members.push_back(
            SchemaOf(plan, columns.placed[index]).As(DebeziumFieldName(placement.name, options())));
    }
    return schema;
  }

  // Writes one cell as a whole key or value. Only JSON has bytes for a null.
  Status WriteAlone(const Row& row, Plan& plan, size_t position, Converter converter,
                    const Framing& framing, Bytes& bytes) {
    const Cell& cell = row.cells[position];
    if (converter == Converter::kString) return WriteText(row, plan, position, bytes);
    if (cell.is_null() && converter == Converter::kAvro) return {};
    ConnectWriter out = framing.Open(bytes);
    // If the schema is plain bytes, Confluent's converter writes them without a length.
    if (converter == Converter::kAvro && !plan.columns.writer(position).schema().is_optional &&
        row.table->columns[position].type.kind == TypeKind::kBytes) {
      return WriteText(row, plan, position, bytes);
    }
    TM_TRY(WriteCell(row, plan, position, out));
    bytes.Append(framing.end);
    return {};
  }

  Status WriteEnvelope(const Row& row, Plan& plan, const OutboxColumns& columns,
                       const Framing& framing, Bytes& bytes) {
    ConnectWriter out = framing.Open(bytes);
    out.OpenStruct();
    TM_TRY(WriteCell(row, plan, columns.payload, out.Field(R"("payload":)")));
    for (size_t index = 0; index < columns.placed.size(); ++index) {
      const OutboxConfig::Placement& placement = config().placements[index];
      if (!placement.is_header)
        TM_TRY(WriteCell(row, plan, columns.placed[index],
                         out.Field(JsonString(placement.name) + ":")));
    }
    out.CloseStruct();
    bytes.Append(framing.end);
    return {};
  }

  Status WriteCell(const Row& row, Plan& plan, size_t position, ConnectWriter& out) {
    const Cell& cell = row.cells[position];
    if (!config().expands_json || row.table->columns[position].name != config().payload_column ||
        !IsJsonContainer(cell.text)) {
      return plan.columns.WriteCell(position, cell, out);
    }
    text_.Clear();
    AppendCompactJson(cell.text, config().keeps_json_nulls, text_);
    out.out().Append(text_.view());
    return {};
  }

  // Writes a text or a bytea as it is, and any other value as its JSON without the quotes.
  Status WriteText(const Row& row, Plan& plan, size_t position, Bytes& bytes) {
    const Cell& cell = row.cells[position];
    const TypeKind kind = row.table->columns[position].type.kind;
    if (cell.is_null()) return {};
    if (kind == TypeKind::kBytes) {
      text_forms::AppendBytea(cell.text, bytes);
    } else if (kind == TypeKind::kText || kind == TypeKind::kJson || kind == TypeKind::kJsonb) {
      bytes.Append(cell.text);
    } else {
      text_.Clear();
      ConnectWriter out(false, text_);
      TM_TRY(plan.columns.WriteCell(position, cell, out));
      const std::string_view json = text_.view();
      bytes.Append(json.starts_with('"') ? json.substr(1, json.size() - 2) : json);
    }
    return {};
  }

  Status AddHeader(const Row& row, Plan& plan, size_t position, std::string_view name,
                   MessageBatch& batch) {
    if (row.cells[position].is_null()) return {};
    header_text_.Clear();
    TM_TRY(WriteText(row, plan, position, header_text_));
    batch.AddHeader(name, header_text_.view());
    return {};
  }

  // Kafka takes no time before 1970.
  static int64_t MillisOf(const Row& row, size_t position) {
    const Cell& cell = row.cells[position];
    if (cell.is_null()) return 0;
    const int64_t millis = row.table->columns[position].type.kind == TypeKind::kInteger
                               ? text_forms::ReadInteger(cell.text)
                               : text_forms::MicrosReader().Read(cell.text).value_or(0) / 1000;
    return std::max<int64_t>(millis, 0);
  }

  std::map<const Plan*, Outbox> outboxes_;
  bool has_warned_ = false;
  std::string route_;
  Bytes text_;
  Bytes header_text_;
};

}  // namespace

Status CheckOutboxTable(const TableVersion& table, const OutboxConfig& config) {
  TM_TRY(OutboxColumns::Find(table, config));
  if (!table.is_key_deferrable) return {};
  return Error{fmt::format("the outbox {} has a deferrable key, so its changes would be merged",
                           table.path.name),
               "make the key NOT DEFERRABLE"};
}

std::unique_ptr<Encoder> MakeOutboxEncoder(const EncoderOptions& options, SharedEncoding& shared,
                                           std::stop_token stop) {
  return std::make_unique<OutboxEncoder>(options, shared, std::move(stop));
}

}  // namespace tidemark
