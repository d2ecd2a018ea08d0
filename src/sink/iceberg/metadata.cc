#include "sink/iceberg/metadata.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/stored_json.h"
#include "columnar/schema.h"

namespace tidemark::iceberg {
namespace {

// Writers differ in whether they leave out what is absent, or give a null.
const Json& MemberOf(const Json& object, const char* name) {
  static const Json absent;
  const auto found = object.find(name);
  return found == object.end() ? absent : *found;
}

int64_t NumberOr(const Json& number, int64_t absent) {
  return number.is_null() ? absent : number.get<int64_t>();
}

Snapshot ParseSnapshot(const Json& json) {
  Snapshot snapshot{.id = json.at("snapshot-id"),
                    .sequence = NumberOr(MemberOf(json, "sequence-number"), 0),
                    .time_millis = json.at("timestamp-ms"),
                    .manifest_list = json.at("manifest-list")};
  if (const Json& parent = MemberOf(json, "parent-snapshot-id"); !parent.is_null())
    snapshot.parent = parent;
  for (const auto& [name, value] : MemberOf(json, "summary").items()) {
    if (name.starts_with("tidemark.")) snapshot.summary[name] = value;
  }
  return snapshot;
}

void ParseSchemas(const Json& json, LoadedTable& table) {
  Metadata& metadata = table.metadata;
  metadata.schema_id = json.at("current-schema-id");
  for (const Json& schema : json.at("schemas")) {
    const int id = schema.at("schema-id");
    try {
      Fields fields = schema.at("fields");
      table.history.schemas[id] = std::move(fields);
    } catch (const std::runtime_error&) {
      if (id == metadata.schema_id) throw;
    }
  }
  metadata.schema = table.history.schemas.at(metadata.schema_id);
}

void ParseSpecs(const Json& json, Metadata& metadata) {
  metadata.spec_id = json.at("default-spec-id");
  metadata.last_partition_field_id = json.at("last-partition-id");
  for (const Json& spec : json.at("partition-specs")) {
    const Json& fields = spec.at("fields");
    if (fields.empty()) metadata.specs[spec.at("spec-id")] = {};
    if (fields.size() != 1 || fields[0].at("transform") != "identity") continue;
    const Field* source = FindField(metadata.schema, fields[0].at("source-id"));
    if (source != nullptr && source->name == kShardColumn && fields[0].at("name") == kShardColumn)
      metadata.specs[spec.at("spec-id")] = {source->id, fields[0].at("field-id")};
  }
}

void ParseSnapshots(const Json& json, LoadedTable& table) {
  Metadata& metadata = table.metadata;
  metadata.oldest_millis = INT64_MAX;
  for (const Json& entry : MemberOf(json, "snapshots")) {
    Snapshot snapshot = ParseSnapshot(entry);
    metadata.oldest_millis = std::min(metadata.oldest_millis, snapshot.time_millis);
    table.history.snapshots[snapshot.id] = std::move(snapshot);
  }
  for (const auto& [name, ref] : MemberOf(json, "refs").items())
    table.history.refs[name] = ref.at("snapshot-id");
  if (const int64_t id = NumberOr(MemberOf(json, "current-snapshot-id"), -1); id != -1)
    metadata.current = table.history.snapshots.at(id);
}

}  // namespace

std::vector<const Snapshot*> History::Ancestry(const std::optional<Snapshot>& current) const {
  std::vector<const Snapshot*> chain;
  for (auto id = current ? std::optional(current->id) : std::nullopt;
       id && snapshots.contains(*id) && chain.size() < snapshots.size();
       id = chain.back()->parent) {
    chain.push_back(&snapshots.at(*id));
  }
  return chain;
}

Result<LoadedTable> ParseMetadata(const Json& json) {
  if (HasFloat(json, columnar::kDefaultMembers))
    return Error{"its metadata is damaged: a number is not whole", "restore it"};
  try {
    LoadedTable table;
    Metadata& metadata = table.metadata;
    metadata.format_version = json.at("format-version");
    if (metadata.format_version != 2 && metadata.format_version != 3) {
      return Error{fmt::format("it has format version {}", metadata.format_version),
                   "use a table of version 2 or 3, or let the feed create it"};
    }
    metadata.uuid = json.at("table-uuid");
    metadata.location = json.at("location");
    while (metadata.location.ends_with('/')) metadata.location.pop_back();
    metadata.last_sequence = json.at("last-sequence-number");
    metadata.next_row_id = NumberOr(MemberOf(json, "next-row-id"), 0);
    metadata.updated_millis = json.at("last-updated-ms");
    metadata.last_field_id = json.at("last-column-id");
    for (const auto& [name, value] : MemberOf(json, "properties").items())
      metadata.properties[name] = value;
    ParseSchemas(json, table);
    ParseSpecs(json, metadata);
    ParseSnapshots(json, table);
    if (metadata.specs.contains(metadata.spec_id)) return table;
    return Error{"it is partitioned, and a feed writes no partitions",
                 "remove its partition fields and rewrite its files, or let the feed create it"};
  } catch (const std::runtime_error& unfit) {
    return Error{unfit.what(), "drop that column"};
  } catch (const std::exception& damage) {
    return Error{"its metadata is damaged: " + Abbreviate(damage.what(), 200), "restore it"};
  }
}

Json SchemaAsJson(const Fields& fields, int schema_id) {
  return {{"type", "struct"}, {"schema-id", schema_id}, {"fields", fields}};
}

Json SpecFieldsAsJson(const Spec& spec) {
  Json fields = Json::array();
  if (spec.shard_field == 0) return fields;
  fields.push_back({{"name", kShardColumn},
                    {"transform", "identity"},
                    {"source-id", spec.shard_field},
                    {"field-id", spec.partition_field}});
  return fields;
}

int32_t HighestId(const Fields& fields) {
  int32_t highest = 0;
  for (const Field& field : fields)
    highest = std::max({highest, field.id, HighestId(field.children)});
  return highest;
}

void AssignIds(Field& field, int32_t& last) {
  field.id = ++last;
  for (Field& child : field.children) AssignIds(child, last);
}

const Field* FindField(const Fields& fields, int32_t id) {
  const auto found = std::ranges::find(fields, id, &Field::id);
  return found == fields.end() ? nullptr : &*found;
}

}  // namespace tidemark::iceberg
