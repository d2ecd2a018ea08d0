#include "encode/parquet.h"

#include <fmt/core.h>

#include <map>

#include "columnar/feed_file.h"
#include "columnar/schema.h"
#include "columnar/value_writer.h"
#include "encode/formats.h"
#include "row/matching_column.h"

namespace tidemark {
namespace {

using columnar::AppendPresent;
using columnar::AppendString;
using columnar::FieldOf;

// Writes some of a row's cells, as the values of some fields.
class CellWriter {
 public:
  // A field without a `position` is always null.
  void Add(const TableVersion& table, std::optional<size_t> position,
           const columnar::Field& field) {
    if (position) {
      parts_.emplace_back(position,
                          columnar::ValueWriter(table.columns[*position], field, table.topic));
    } else {
      parts_.emplace_back(position, columnar::ValueWriter(Column(), {}, table.topic));
    }
  }

  Status Write(const TableVersion& table, std::span<const Cell> cells, Bytes& out) {
    for (auto& [position, writer] : parts_) {
      if (writer.Append(position ? cells[*position] : Cell(), out)) continue;
      const size_t unfit = position.value_or(0);
      return UnfitValue(table.columns[unfit], cells[unfit].text, "Parquet");
    }
    return {};
  }

 private:
  std::vector<std::pair<std::optional<size_t>, columnar::ValueWriter>> parts_;
};

// Whether the columns of `table` can hold an old row that has the version `old`.
bool HoldsOldRows(const TableVersion& table, const TableVersion& old) {
  for (size_t position = 0; position < table.columns.size(); ++position) {
    const auto match = FindMatchingColumn(table, position, old);
    if (match && !IsAsWide(FieldOf(table.columns[position]), FieldOf(old.columns[*match])))
      return false;
  }
  return true;
}

// The fields and the writers for rows of the version `table`, whose old rows have the version
// `old`.
struct ParquetPlan {
  ParquetPlan(const TableVersion& table, const TableVersion& old, const EncoderOptions& options)
      : has_before(HasBefore(table, options)), has_seq(HasSeq(table, options)) {
    columnar::Fields& fields = schema.fields;
    for (size_t position = 0; const Column& column : table.columns) {
      if (!column.is_hidden) after.Add(table, position, fields.emplace_back(FieldOf(column)));
      ++position;
    }
    columns = fields.size();
    has_key = !table.key.empty() && (options.key_in_value || columns < table.columns.size());
    if (!has_key) schema.key = table.key;
    fields.push_back({.name = columnar::kEventType, .is_required = true});
    if (options.updated) fields.push_back({columnar::kUpdated});
    if (options.mvcc_timestamp) fields.push_back({columnar::kMvccTimestamp});
    if (has_before) fields.push_back(PlanBefore(HoldsOldRows(table, old) ? table : old, old));
    if (has_key) {
      columnar::Field& whole =
          fields.emplace_back(columnar::Field{columnar::kKey, columnar::Kind::kStruct});
      for (const size_t position : table.key)
        key.Add(table, position, whole.children.emplace_back(FieldOf(table.columns[position])));
    }
    if (has_seq) fields.push_back({columnar::kSeq, columnar::Kind::kLong});
    if (options.shard_in_value) fields.push_back({columnar::kShard, columnar::Kind::kInt});
  }

  columnar::Field PlanBefore(const TableVersion& shape, const TableVersion& old) {
    columnar::Field whole{columnar::kBefore, columnar::Kind::kStruct};
    for (size_t position = 0; position < shape.columns.size(); ++position) {
      if (shape.columns[position].is_hidden) continue;
      before.Add(old, FindMatchingColumn(shape, position, old),
                 whole.children.emplace_back(FieldOf(shape.columns[position])));
    }
    return whole;
  }

  columnar::FeedFileSchema schema;
  size_t columns = 0;  // How many of the fields are the table's.
  bool has_before;
  bool has_seq;
  bool has_key = false;
  CellWriter after;
  CellWriter before;
  CellWriter key;
  ParquetSchemas::Shared* shared = nullptr;
};

// A message's value is a record, as columnar/record.h describes it. It has no key.
class ParquetEncoder final : public Encoder {
 public:
  ParquetEncoder(EncoderOptions options, ParquetSchemas& schemas)
      : Encoder(options), options_(std::move(options)), schemas_(schemas) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    TM_ASSIGN(ParquetPlan* const plan, PlanFor(row));
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    TM_TRY(plan->after.Write(*row.table, row.cells, out));
    const bool has_old = plan->has_before && row.before_table != nullptr;
    WriteEvent(row, row.operation == Operation::kDelete ? "d" : has_old ? "u" : "c", out);
    if (plan->has_before) out.Append(has_old ? columnar::kPresent : columnar::kNull);
    if (has_old) TM_TRY(plan->before.Write(*row.before_table, row.before, out));
    if (plan->has_key) {
      out.Append(columnar::kPresent);
      TM_TRY(plan->key.Write(*row.table, row.cells, out));
    }
    WritePlace(row, *plan, out);
    // Once a table has needed the column that names unavailable values, its files keep that column.
    // A change of schema ends a file, so switching back and forth would make many small files.
    std::atomic<bool>& names_unavailable = plan->shared->names_unavailable;
    if (HasUnavailable(row.cells)) names_unavailable = true;
    const bool is_wide = names_unavailable;
    if (is_wide) WriteUnavailable(row, out);
    EndMessage(row, offset, 0, batch).schema =
        is_wide ? &plan->shared->with_unavailable : plan->shared->plain;
    return {};
  }

  // A notice has the table's columns too, so that a query may read all files as one table.
  Status EncodeNotice(const Row& notice, MessageBatch& batch) override {
    TM_ASSIGN(ParquetPlan* const plan, PlanFor({.table = notice.table}));
    MessageBatch as_json;
    TM_TRY(Encoder::EncodeNotice(notice, as_json));
    Bytes& out = batch.bytes;
    const size_t offset = out.size();
    out.Append(std::string(plan->columns, columnar::kNull));
    WriteEvent(notice, "t", out);
    if (plan->has_before) out.Append(columnar::kNull);
    if (plan->has_key) out.Append(columnar::kNull);
    WritePlace(notice, *plan, out);
    AppendString(as_json.bytes.view(), out);
    EndNotice(notice, offset, batch).schema = &plan->shared->of_notice;
    return {};
  }

  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view /*topic*/) override {
    return ResolvedObject(resolved);
  }

 private:
  Result<ParquetPlan*> PlanFor(const Row& row) {
    const std::pair versions(row.table, row.before_table == nullptr ? row.table : row.before_table);
    if (versions == last_versions_) return last_plan_;
    auto found = plans_.find(versions);
    if (found == plans_.end()) {
      TM_TRY(CheckParquetTable(*row.table));
      found = plans_.try_emplace(versions, *row.table, *versions.second, options_).first;
      ParquetPlan& plan = found->second;
      plan.shared = &schemas_.For(plan.schema);
      if (options_.always_names_unavailable) plan.shared->names_unavailable = true;
    }
    last_versions_ = versions;
    return last_plan_ = &found->second;
  }

  void WriteEvent(const Row& row, std::string_view type, Bytes& out) {
    AppendString(type, out);
    if (options_.updated) AppendString(timestamp_.Plain(row.timestamp), out);
    if (options_.mvcc_timestamp) AppendString(timestamp_.Plain(row.written_at()), out);
  }

  void WritePlace(const Row& row, const ParquetPlan& plan, Bytes& out) const {
    if (plan.has_seq) AppendPresent(int64_t{row.place.seq}, out);
    if (options_.shard_in_value) AppendPresent(options_.shard, out);
  }

  static void WriteUnavailable(const Row& row, Bytes& out) {
    const auto count = std::ranges::count_if(row.cells, &Cell::is_unavailable);
    if (count == 0) return out.Append(columnar::kNull);
    AppendPresent(static_cast<columnar::Size>(count), out);
    for (size_t position = 0; position < row.cells.size(); ++position) {
      if (row.cells[position].is_unavailable())
        AppendString(row.table->columns[position].name, out);
    }
  }

  using Versions = std::pair<const TableVersion*, const TableVersion*>;

  const EncoderOptions options_;
  ParquetSchemas& schemas_;
  std::map<Versions, ParquetPlan> plans_;
  Versions last_versions_;
  ParquetPlan* last_plan_ = nullptr;
  TimestampText timestamp_;
};

}  // namespace

ParquetSchemas::Shared& ParquetSchemas::For(columnar::FeedFileSchema schema) {
  const std::scoped_lock lock(mutex_);
  const auto [entry, is_new] = by_text_.try_emplace(schema.ToString());
  Shared& shared = entry->second;
  if (!is_new) return shared;
  shared.plain = &entry->first;
  schema.fields.push_back({columnar::kNotice});
  shared.of_notice = schema.ToString();
  schema.fields.back() = {
      .name = columnar::kUnavailable, .kind = columnar::Kind::kList, .children = {{"element"}}};
  shared.with_unavailable = schema.ToString();
  return shared;
}

Status CheckParquetTable(const TableVersion& table) {
  for (const Column& column : table.columns) {
    if (!column.name.starts_with(columnar::kExtraPrefix)) continue;
    return Error{fmt::format("{} has a column named {}, and a Parquet file keeps such names for "
                             "its own columns",
                             table.topic, column.name),
                 "leave it out, or give it another name with AS SELECT"};
  }
  return {};
}

std::unique_ptr<Encoder> MakeParquetEncoder(const EncoderOptions& options,
                                            ParquetSchemas& schemas) {
  return std::make_unique<ParquetEncoder>(options, schemas);
}

}  // namespace tidemark
