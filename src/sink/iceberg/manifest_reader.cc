#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/stored_json.h"
#include "sink/iceberg/manifest.h"
#include "sink/storage/file_reader.h"

namespace tidemark::iceberg {
namespace {

template <typename Value>
std::optional<Value> OptionalOf(const Json& record, const char* name) {
  const auto found = record.find(name);
  if (found == record.end() || found->is_null() || found->is_number_float()) return std::nullopt;
  return found->get<Value>();
}

template <typename Take>
Status ReadAvroRecords(std::string_view file, Take take) {
  try {
    return ReadRecords(
        ".avro", [&] { return std::exchange(file, {}); },
        [&](std::string_view json) {
          // Only the value of a partition can be a float.
          constexpr std::array<std::string_view, 1> kPartition{"partition"};
          take(ParseStoredJson(json, kPartition));
          return Status();
        });
  } catch (const std::exception&) {
    return Error{"it is no manifest, or is damaged"};
  }
}

std::vector<ColumnMetrics> ParseMetrics(const Json& file) {
  std::map<int32_t, ColumnMetrics> by_id;
  const auto read = [&](const char* name, auto member, auto convert) {
    for (const Json& pair : file.value(name, Json()))
      by_id[pair.at("key")].*member = convert(pair.at("value"));
  };
  const auto number = [](const Json& value) { return value.get<int64_t>(); };
  const auto bytes = [](const Json& value) { return ParseHex(value.get<std::string>().substr(2)); };
  read("column_sizes", &ColumnMetrics::bytes, number);
  read("value_counts", &ColumnMetrics::values, number);
  read("null_value_counts", &ColumnMetrics::nulls, number);
  read("nan_value_counts", &ColumnMetrics::nans, number);
  read("lower_bounds", &ColumnMetrics::lower, bytes);
  read("upper_bounds", &ColumnMetrics::upper, bytes);
  std::vector<ColumnMetrics> metrics;
  for (auto& [id, column] : by_id) metrics.emplace_back(std::move(column)).id = id;
  return metrics;
}

Entry ParseEntry(const Json& record, const Manifest& manifest) {
  const Json& file = record.at("data_file");
  Entry entry{
      .path = file.at("file_path"),
      .rows = file.at("record_count"),
      .bytes = file.at("file_size_in_bytes"),
      .metrics = ParseMetrics(file),
      .content = static_cast<Entry::Content>(std::clamp(file.value("content", 0), 0, 2)),
      .format = file.at("file_format"),
      .spec_id = manifest.spec_id,
      .shard = OptionalOf<int32_t>(file.at("partition"), kShardColumn),
      .target = OptionalOf<std::string>(file, "referenced_data_file").value_or(""),
      .vector_offset = OptionalOf<int64_t>(file, "content_offset"),
      .vector_bytes = OptionalOf<int64_t>(file, "content_size_in_bytes"),
      .status = static_cast<Entry::Status>(std::clamp(record.at("status").get<int>(), 0, 2)),
      .snapshot_id = OptionalOf<int64_t>(record, "snapshot_id").value_or(manifest.snapshot_id),
      .sequence = OptionalOf<int64_t>(record, "sequence_number").value_or(manifest.sequence),
      .file_sequence =
          OptionalOf<int64_t>(record, "file_sequence_number").value_or(manifest.sequence),
      .first_row_id = OptionalOf<int64_t>(file, "first_row_id")};
  const auto paths = std::ranges::find(entry.metrics, kDeletedPathId, &ColumnMetrics::id);
  if (entry.target.empty() && paths != entry.metrics.end() && paths->lower == paths->upper)
    entry.target = paths->lower.value_or("");
  return entry;
}

}  // namespace

Result<std::vector<Manifest>> ReadManifestList(std::string_view file) {
  std::vector<Manifest> manifests;
  TM_TRY(ReadAvroRecords(file, [&](const Json& record) {
    manifests.push_back({.path = record.at("manifest_path"),
                         .bytes = record.at("manifest_length"),
                         .spec_id = record.at("partition_spec_id"),
                         .has_data = record.value("content", 0) == 0,
                         .snapshot_id = record.at("added_snapshot_id"),
                         .sequence = record.value("sequence_number", int64_t{0}),
                         .first_row_id = OptionalOf<int64_t>(record, "first_row_id")});
  }));
  return manifests;
}

Status ReadEntries(std::string_view file, Manifest& manifest) {
  std::optional<int64_t> next_row_id = manifest.first_row_id;
  return ReadAvroRecords(file, [&](const Json& record) {
    Entry& entry = manifest.entries.emplace_back(ParseEntry(record, manifest));
    if (!next_row_id || !entry.is_live() || entry.first_row_id) return;
    entry.first_row_id = next_row_id;
    if (__builtin_add_overflow(*entry.first_row_id, entry.rows, &*next_row_id))
      throw std::overflow_error("too many rows");
  });
}

}  // namespace tidemark::iceberg
