#include <algorithm>
#include <set>

#include "sink/iceberg/catalog.h"

namespace tidemark::iceberg {
namespace {

bool Holds(const Json& requirement, Json& metadata) {
  const std::string type = requirement.at("type");
  if (type == "assert-table-uuid") return metadata.at("table-uuid") == requirement.at("uuid");
  if (type == "assert-current-schema-id")
    return metadata.at("current-schema-id") == requirement.at("current-schema-id");
  if (type == "assert-last-assigned-field-id")
    return metadata.at("last-column-id") == requirement.at("last-assigned-field-id");
  if (type == "assert-default-spec-id")
    return metadata.at("default-spec-id") == requirement.at("default-spec-id");
  TM_CHECK(type == "assert-ref-snapshot-id");
  const Json current = metadata.value("current-snapshot-id", Json());
  return (current == -1 ? Json() : current) == requirement.at("snapshot-id");
}

// Appends `item` to `list`, with the next free value of its member `id`.
void AddWithId(Json item, const char* id, Json& list) {
  int highest = -1;
  for (const Json& other : list) highest = std::max<int>(highest, other.at(id));
  item[id] = highest + 1;
  list.push_back(std::move(item));
}

// The id -1 stands for the last that was added.
Json ChosenId(const Json& update, const char* id, const Json& list) {
  return update.at(id) == -1 ? list.back().at(id) : update.at(id);
}

bool AddSnapshot(const Json& snapshot, Json& metadata) {
  if (snapshot.at("sequence-number") <= metadata.at("last-sequence-number")) return false;
  metadata["last-sequence-number"] = snapshot.at("sequence-number");
  metadata["last-updated-ms"] =
      std::max(metadata.at("last-updated-ms"), snapshot.at("timestamp-ms"));
  if (snapshot.contains("first-row-id")) {
    metadata["next-row-id"] =
        snapshot.at("first-row-id").get<int64_t>() + snapshot.at("added-rows").get<int64_t>();
  }
  metadata["snapshots"].push_back(snapshot);
  return true;
}

void SetRef(Json update, Json& metadata) {
  const std::string name = update.at("ref-name");
  update.erase("action");
  update.erase("ref-name");
  metadata["refs"][name].update(update);
  if (name != "main") return;
  metadata["current-snapshot-id"] = update.at("snapshot-id");
  metadata["snapshot-log"].push_back({{"snapshot-id", update.at("snapshot-id")},
                                      {"timestamp-ms", metadata.at("last-updated-ms")}});
}

// The log of snapshots may have no gap, since a reader picks a snapshot by its time there.
bool RemoveSnapshots(const std::set<int64_t>& ids, Json& metadata) {
  const auto is_removed = [&](const Json& entry) { return ids.contains(entry.at("snapshot-id")); };
  if (std::ranges::any_of(metadata["refs"], is_removed)) return false;
  std::erase_if(metadata.at("snapshots").get_ref<Json::array_t&>(), is_removed);
  auto& log = metadata.at("snapshot-log").get_ref<Json::array_t&>();
  log.erase(log.begin(), std::find_if(log.rbegin(), log.rend(), is_removed).base());
  return true;
}

void ApplyToShape(const std::string& action, const Json& update, Json& metadata) {
  if (action == "add-schema") {
    AddWithId(update.at("schema"), "schema-id", metadata["schemas"]);
    metadata["last-column-id"] =
        std::max(metadata.at("last-column-id"), update.at("last-column-id"));
  } else if (action == "set-current-schema") {
    metadata["current-schema-id"] = ChosenId(update, "schema-id", metadata.at("schemas"));
  } else if (action == "add-spec") {
    AddWithId(update.at("spec"), "spec-id", metadata["partition-specs"]);
    metadata["last-partition-id"] = update.at("spec").at("fields").at(0).at("field-id");
  } else if (action == "set-default-spec") {
    metadata["default-spec-id"] = ChosenId(update, "spec-id", metadata.at("partition-specs"));
  } else {
    TM_CHECK(action == "upgrade-format-version");
    metadata["format-version"] = update.at("format-version");
    metadata.emplace("next-row-id", 0);
  }
}

std::string RandomUuid() {
  std::string uuid = RandomHex(32);
  uuid[12] = '4';
  uuid[16] = 'a';
  for (const size_t at : {20, 16, 12, 8}) uuid.insert(at, "-");
  return uuid;
}

}  // namespace

Change::Change(TableName table_name, const Metadata& base) : table(std::move(table_name)) {
  requirements.push_back({{"type", "assert-table-uuid"}, {"uuid", base.uuid}});
  requirements.push_back(
      {{"type", "assert-current-schema-id"}, {"current-schema-id", base.schema_id}});
  requirements.push_back({{"type", "assert-ref-snapshot-id"},
                          {"ref", "main"},
                          {"snapshot-id", base.current ? Json(base.current->id) : Json()}});
}

bool ApplyChange(const Change& change, Json& metadata) {
  const auto holds = [&](const Json& requirement) { return Holds(requirement, metadata); };
  if (!std::ranges::all_of(change.requirements, holds)) return false;
  metadata["last-updated-ms"] =
      std::max(NowMillis(), metadata.at("last-updated-ms").get<int64_t>() + 1);
  std::set<int64_t> removed;
  for (const Json& update : change.updates) {
    const std::string action = update.at("action");
    if (action == "add-snapshot") {
      if (!AddSnapshot(update.at("snapshot"), metadata)) return false;
    } else if (action == "set-snapshot-ref") {
      SetRef(update, metadata);
    } else if (action == "remove-snapshot-ref") {
      metadata["refs"].erase(update.at("ref-name").get<std::string>());
    } else if (action == "remove-snapshots") {
      for (const int64_t id : update.at("snapshot-ids")) removed.insert(id);
    } else if (action == "set-properties") {
      metadata["properties"].update(update.at("updates"));
    } else if (action == "remove-properties") {
      for (const Json& name : update.at("removals"))
        metadata["properties"].erase(name.get<std::string>());
    } else {
      ApplyToShape(action, update, metadata);
    }
  }
  return removed.empty() || RemoveSnapshots(removed, metadata);
}

Json NewMetadata(const std::string& location, const Fields& schema, int format_version,
                 const Properties& properties) {
  const Json none = Json::array();
  Json metadata{{"format-version", format_version},
                {"table-uuid", RandomUuid()},
                {"location", location},
                {"last-sequence-number", 0},
                {"last-updated-ms", NowMillis()},
                {"last-column-id", HighestId(schema)},
                {"current-schema-id", 0},
                {"schemas", Json::array({SchemaAsJson(schema, 0)})},
                {"default-spec-id", 0},
                {"partition-specs", Json::array({{{"spec-id", 0}, {"fields", none}}})},
                {"last-partition-id", 999},
                {"default-sort-order-id", 0},
                {"sort-orders", Json::array({{{"order-id", 0}, {"fields", none}}})},
                {"properties", properties},
                {"refs", Json::object()},
                {"snapshots", none},
                {"snapshot-log", none},
                {"metadata-log", none}};
  if (format_version >= 3) metadata["next-row-id"] = 0;
  return metadata;
}

}  // namespace tidemark::iceberg
