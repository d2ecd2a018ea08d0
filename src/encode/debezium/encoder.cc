#include <fmt/format.h>

#include <utility>

#include "base/json_string.h"
#include "encode/debezium/value.h"
#include "encode/formats.h"
#include "encode/json/plan.h"

namespace tidemark {
namespace {

struct DebeziumPlan {
  DebeziumPlan(const TableVersion& version, const EncoderOptions& options)
      : table(version), key(table.key) {
    for (const Column& column : table.columns) {
      if (!column.is_hidden) every.push_back(labels.size());
      labels.push_back(JsonString(column.name) + ":");
      writers.emplace_back(WrittenTypeOf(column));
    }

    const TablePath& path = table.path;
    const std::string& name = options.debezium_name.empty() ? path.database : options.debezium_name;
    source_start =
        fmt::format(R"(,"source":{{"version":"{}","connector":"postgresql","name":{},"ts_ms":)",
                    TIDEMARK_VERSION, JsonString(name));
    database = fmt::format(R"(,"db":{},"sequence":)", JsonString(path.database));
    table_names = fmt::format(R"(,"schema":{},"table":{},"txId":)", JsonString(path.schema),
                              JsonString(path.name));
    topic = JsonString(table.topic);
  }

  // Leaves out the cells that are unavailable.
  Status WriteObject(std::span<const size_t> positions, std::span<const Cell> cells, Bytes& out) {
    const size_t start = out.size();
    out.Append('{');
    for (const size_t position : positions) {
      const Cell& cell = cells[position];
      if (cell.is_unavailable()) continue;
      if (out.size() > start + 1) out.Append(',');
      out.Append(labels[position]);
      if (!writers[position].Write(cell, out)) {
        return UnfitValue(table.columns[position], cell.text, "the Debezium envelope");
      }
    }
    out.Append('}');
    return {};
  }

  const TableVersion& table;
  std::vector<size_t> every;
  std::vector<size_t> key;
  std::vector<std::string> labels;
  std::vector<DebeziumValueWriter> writers;
  std::string source_start;
  std::string database;
  std::string table_names;
  std::string topic;
};

// Writes a transaction id or a log position, or null if it is zero.
void WriteIdentifier(uint64_t value, Bytes& out) {
  if (value == 0) return out.Append("null");
  WriteInteger(static_cast<int64_t>(value), out);
}

// Writes Debezium's `sequence`: a string that holds a JSON array of two log positions, each as a
// string.
void WriteSequence(const LogPlace& place, Bytes& out) {
  if (place.lsn == 0) return out.Append("null");
  std::string_view separator = "\"[";
  for (const uint64_t lsn : {place.last_commit_lsn, place.lsn}) {
    const std::string_view quote = lsn == 0 ? "" : R"(\")";
    out.Append(std::exchange(separator, ","));
    out.Append(quote);
    WriteIdentifier(lsn, out);
    out.Append(quote);
  }
  out.Append("]\"");
}

void WriteFineTimes(int64_t nanos, Bytes& out) {
  out.Append(R"(,"ts_us":)");
  WriteInteger(nanos / 1000, out);
  out.Append(R"(,"ts_ns":)");
  WriteInteger(nanos, out);
}

class DebeziumEncoder final : public Encoder {
 public:
  explicit DebeziumEncoder(EncoderOptions options) : options_(std::move(options)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    DebeziumPlan& plan = plans_.For(row.table, options_);
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    TM_TRY(plan.WriteObject(plan.key, row.cells, out));
    const size_t key_size = out.size() - offset;

    TM_TRY(WriteRows(row, plan, out));
    WriteOperation(row, "rcud"[static_cast<size_t>(row.operation)], plan, out);
    if (options_.key_in_value) {
      out.Append(R"(,"key":)");
      Repeat(offset, key_size, out);
    }
    WriteExtras(row, plan, out);
    EndMessage(row, offset, key_size, batch);
    TM_TRY(AddOtherKey(row, plan, batch));

    if (row.operation != Operation::kDelete || !options_.has_tombstones) return {};
    const size_t tombstone = out.size();
    Repeat(offset, key_size, out);
    EndMessage(row, tombstone, key_size, batch);
    return AddOtherKey(row, plan, batch);
  }

  // Debezium has no operation for a drop. A drop is sent as a truncate, which has the same effect
  // on a consumer's rows.
  Status EncodeNotice(const Row& notice, MessageBatch& batch) override {
    if (!notice.cells.empty() || options_.is_sharded) {
      return Error{
          fmt::format("the Debezium envelope has no form for the {} of {} alone",
                      NoticeWord(notice),
                      notice.cells.empty() ? notice.table->topic + " on one shard"
                                           : "the partition " + PartitionLabel(notice)),
          fmt::format("remove its rows from the consumers' copy, and resume with on_{}='ignore'",
                      NoticeWord(notice))};
    }
    const DebeziumPlan& plan = plans_.For(notice.table, options_);
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    out.Append(R"({"before":null,"after":null)");
    WriteOperation(notice, 't', plan, out);
    if (notice.operation == Operation::kDrop) out.Append(R"(,"dropped":true)");
    WriteExtras(notice, plan, out);
    EndNotice(notice, offset, batch);
    return {};
  }

  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view /*topic*/) override {
    return ResolvedObject(resolved);
  }

 private:
  // Writes `before` and `after`. If the log has only the old key, a delete's `before` is that key
  // with nulls in the other columns, and an update's `before` is null.
  Status WriteRows(const Row& row, DebeziumPlan& plan, Bytes& out) {
    const bool is_delete = row.operation == Operation::kDelete;
    out.Append(R"({"before":)");
    if (row.before_table != nullptr && !HasUnavailable(row.before)) {
      DebeziumPlan& old = plans_.For(row.before_table, options_);
      TM_TRY(old.WriteObject(old.every, row.before, out));
    } else if (is_delete) {
      TM_TRY(plan.WriteObject(plan.every, row.cells, out));
    } else {
      out.Append("null");
    }
    out.Append(is_delete ? R"(,"after":null)" : R"(,"after":)");
    return is_delete ? Status() : plan.WriteObject(plan.every, row.cells, out);
  }

  void WriteOperation(const Row& row, char operation, const DebeziumPlan& plan, Bytes& out) {
    WriteSource(row, plan, out);
    out.Append(R"(,"transaction":null,"op":")");
    out.Append(operation);
    const int64_t now = Timestamp::Now().wall_nanos;
    out.Append(R"(","ts_ms":)");
    WriteInteger(now / 1'000'000, out);
    WriteFineTimes(now, out);
  }

  void WriteSource(const Row& row, const DebeziumPlan& plan, Bytes& out) {
    out.Append(plan.source_start);
    WriteInteger(row.timestamp.wall_nanos / 1'000'000, out);
    out.Append(row.operation == Operation::kScan ? R"(,"snapshot":"true")"
                                                 : R"(,"snapshot":"false")");
    out.Append(plan.database);
    WriteSequence(row.place, out);
    WriteFineTimes(row.timestamp.wall_nanos, out);
    out.Append(plan.table_names);
    WriteIdentifier(row.place.xid, out);
    out.Append(R"(,"lsn":)");
    WriteIdentifier(row.place.lsn, out);
    out.Append(R"(,"xmin":null)");
    if (options_.updated) {
      out.Append(R"(,"ts_hlc":)");
      out.Append(timestamp_.Quoted(row.timestamp));
    }
    if (options_.mvcc_timestamp) {
      out.Append(R"(,"mvcc_timestamp":)");
      out.Append(timestamp_.Quoted(row.written_at()));
    }
    out.Append('}');
  }

  void WriteExtras(const Row& row, const DebeziumPlan& plan, Bytes& out) const {
    if (options_.shard_in_value) {
      out.Append(R"(,"shard":)");
      WriteInteger(options_.shard, out);
    }
    if (options_.topic_in_value) {
      out.Append(R"(,"topic":)");
      out.Append(plan.topic);
    }
    if (HasUnavailable(row.cells)) {
      out.Append(R"(,"unavailable":)");
      WriteUnavailable(row, out);
    }
    out.Append('}');
  }

  Status AddOtherKey(const Row& row, DebeziumPlan& plan, MessageBatch& batch) {
    if (row.other_key.empty()) return {};
    cells_.resize(row.cells.size());
    for (size_t part = 0; part < row.other_key.size(); ++part) {
      cells_[row.table->key[part]] = row.other_key[part];
    }
    header_.Clear();
    TM_TRY(plan.WriteObject(plan.key, cells_, header_));
    batch.AddHeader(row.operation == Operation::kDelete ? "__debezium.newkey" : "__debezium.oldkey",
                    header_.view());
    return {};
  }

  const EncoderOptions options_;
  Plans<DebeziumPlan> plans_;
  TimestampText timestamp_;
  std::vector<Cell> cells_;
  Bytes header_;
};

}  // namespace

std::unique_ptr<Encoder> MakeDebeziumEncoder(const EncoderOptions& options) {
  return std::make_unique<DebeziumEncoder>(options);
}

}  // namespace tidemark
