#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>

#include "base/json_string.h"
#include "encode/encoder.h"
#include "encode/json_value.h"

namespace tidemark {
namespace {

// Where the bare and row envelopes keep what is not a column.
constexpr std::string_view kMetadataName = "__crdb__";

// Puts separators between the members of one object.
class ObjectWriter {
 public:
  explicit ObjectWriter(Bytes& out) : out_(out) { out_.Append('{'); }

  void Label(std::string_view label) {
    if (!empty_) out_.Append(", ");
    empty_ = false;
    out_.Append(label);
  }
  void Close() { out_.Append('}'); }

 private:
  Bytes& out_;
  bool empty_ = true;
};

// Everything about one table version that is the same for each of its rows.
struct Plan {
  explicit Plan(const TableVersion& table) : topic(JsonString(table.topic)) {
    std::vector<std::string> names;
    for (const Column& column : table.columns) {
      names.push_back(column.name);
      writers.emplace_back(column.type);
    }
    columns = SortedMembers(names);
    metadata_rank =
        std::ranges::lower_bound(columns, kMetadataName, {}, &JsonMember::name) - columns.begin();
    has_metadata_column = table.FindColumn(kMetadataName).has_value();
  }

  std::string topic;
  std::vector<JsonValueWriter> writers;  // In table order.
  std::vector<JsonMember> columns;
  size_t metadata_rank = 0;  // How many columns sort before kMetadataName.
  bool has_metadata_column = false;
};

class JsonEncoder final : public Encoder {
 public:
  explicit JsonEncoder(Options options) : options_(std::move(options)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    Plan& plan = PlanFor(row.table);
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    WriteKey(row, plan, out);
    const Message key_only{.table = row.table, .offset = offset, .key_size = out.size() - offset};

    if (options_.envelope == Envelope::kWrapped) {
      WriteWrapped(row, plan, key_only, out);
    } else if (options_.envelope == Envelope::kBare ||
               (options_.envelope == Envelope::kRow && row.operation != Operation::kDelete)) {
      TM_TRY(WriteBare(row, plan, key_only, out));
    }
    batch.messages.emplace_back(key_only).value_size = out.size() - offset - key_only.key_size;
    return {};
  }

  std::string EncodeResolved(Timestamp resolved) override {
    std::string object = fmt::format(R"({{"resolved":"{}"}})", resolved.ToString());
    if (options_.envelope == Envelope::kWrapped) return object;
    return fmt::format(R"({{"{}":{}}})", kMetadataName, object);
  }

 private:
  Plan& PlanFor(const TableVersion* table) {
    std::unique_ptr<Plan>& plan = plans_[table];
    if (plan == nullptr) plan = std::make_unique<Plan>(*table);
    return *plan;
  }

  static void WriteKey(const Row& row, Plan& plan, Bytes& out) {
    out.Append('[');
    for (const size_t& position : row.table->key) {
      if (&position != row.table->key.data()) out.Append(", ");
      plan.writers[position].Write(row.cells[position], out);
    }
    out.Append(']');
  }

  // Returns whether it left out an unavailable cell.
  static bool WriteColumns(std::span<const JsonMember> columns, std::span<const Cell> cells,
                           Plan& plan, ObjectWriter& object, Bytes& out) {
    bool left_out = false;
    for (const JsonMember& column : columns) {
      const Cell& cell = cells[column.position];
      if (cell.is_unavailable()) {
        left_out = true;
        continue;
      }
      object.Label(column.label);
      plan.writers[column.position].Write(cell, out);
    }
    return left_out;
  }

  static bool WriteRow(std::span<const Cell> cells, Plan& plan, Bytes& out) {
    ObjectWriter object(out);
    const bool left_out = WriteColumns(plan.columns, cells, plan, object, out);
    object.Close();
    return left_out;
  }

  void WriteWrapped(const Row& row, Plan& plan, const Message& message, Bytes& out) {
    ObjectWriter object(out);
    object.Label(R"("after": )");
    bool incomplete = false;
    if (row.operation == Operation::kDelete) {
      out.Append("null");
    } else {
      incomplete = WriteRow(row.cells, plan, out);
    }
    if (options_.diff) {
      object.Label(R"("before": )");
      if (row.before_table == nullptr) {
        out.Append("null");
      } else {
        WriteRow(row.before, PlanFor(row.before_table), out);
      }
    }
    WriteMetadata(row, plan, message, incomplete, object, out);
    object.Close();
  }

  Status WriteBare(const Row& row, Plan& plan, const Message& message, Bytes& out) {
    if (plan.has_metadata_column) {
      return Error{fmt::format("{} has a column named {}, which this envelope keeps for itself",
                               row.table->topic, kMetadataName),
                   "use envelope=wrapped"};
    }
    const std::span columns(plan.columns);
    const bool incomplete = std::ranges::any_of(row.cells, &Cell::is_unavailable);
    ObjectWriter object(out);
    WriteColumns(columns.first(plan.metadata_rank), row.cells, plan, object, out);
    if (options_.key_in_value || options_.topic_in_value || options_.updated ||
        options_.mvcc_timestamp || incomplete) {
      object.Label(R"("__crdb__": )");
      ObjectWriter metadata(out);
      WriteMetadata(row, plan, message, incomplete, metadata, out);
      metadata.Close();
    }
    WriteColumns(columns.subspan(plan.metadata_rank), row.cells, plan, object, out);
    object.Close();
    return {};
  }

  void WriteMetadata(const Row& row, const Plan& plan, const Message& message, bool incomplete,
                     ObjectWriter& object, Bytes& out) {
    if (options_.key_in_value) {
      object.Label(R"("key": )");
      out.Room(message.key_size);  // The key is in `out`, which must not move under the copy.
      out.Append(out.view().substr(message.offset, message.key_size));
    }
    if (options_.mvcc_timestamp) {
      object.Label(R"("mvcc_timestamp": )");
      WriteTimestamp(row.written.is_zero() ? row.timestamp : row.written, out);
    }
    if (options_.topic_in_value) {
      object.Label(R"("topic": )");
      out.Append(plan.topic);
    }
    if (incomplete) {
      object.Label(R"("unavailable": )");
      WriteUnavailable(row, plan, out);
    }
    if (options_.updated) {
      object.Label(R"("updated": )");
      WriteTimestamp(row.timestamp, out);
    }
  }

  static void WriteUnavailable(const Row& row, const Plan& plan, Bytes& out) {
    std::string_view separator = "[";
    for (const JsonMember& column : plan.columns) {
      if (!row.cells[column.position].is_unavailable()) continue;
      out.Append(std::exchange(separator, ", "));
      AppendJsonString(column.name, out);
    }
    out.Append(']');
  }

  // The rows of one transaction share a timestamp, so its text is kept.
  void WriteTimestamp(Timestamp timestamp, Bytes& out) {
    if (timestamp != timestamp_ || timestamp_text_.empty()) {
      timestamp_ = timestamp;
      timestamp_text_.clear();
      fmt::format_to(std::back_inserter(timestamp_text_), R"("{}.{:010}")", timestamp.wall_nanos,
                     timestamp.logical);
    }
    out.Append(timestamp_text_);
  }

  const Options options_;
  absl::flat_hash_map<const TableVersion*, std::unique_ptr<Plan>> plans_;
  Timestamp timestamp_;
  std::string timestamp_text_;
};

}  // namespace

std::unique_ptr<Encoder> MakeEncoder(const Options& options) {
  return std::make_unique<JsonEncoder>(options);
}

}  // namespace tidemark
