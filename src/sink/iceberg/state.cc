#include "sink/iceberg/state.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/dump_json.h"
#include "base/stored_json.h"
#include "columnar/schema.h"

namespace tidemark::iceberg {

// A staged file's metrics are read again from its footer.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Entry, path, rows, bytes)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableName, space, name)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Layout, column_ids, columns, fields, key, retired, shard_field,
                                   reserved_above)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Stage, is_due, starts_over, has_scan, data, removals)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Claim, commit, snapshot_id, sequence, fields, highest_field)

void to_json(Json& json, const TableState& it) {
  json = {{"name", it.name},
          {"uuid", it.uuid},
          {"former_feed", it.former_feed},
          {"published", it.published},
          {"resolved", it.resolved.ToString()},
          {"has_left", it.has_left},
          {"layout", it.layout},
          {"stage", it.stage}};
}

void from_json(const Json& json, TableState& it) {
  it = {json.at("name"),
        json.at("uuid"),
        json.at("former_feed"),
        json.at("published"),
        Timestamp::Parse(json.at("resolved").get<std::string>()).value_or(Timestamp()),
        json.at("has_left"),
        json.at("layout"),
        json.at("stage")};
  const size_t count = it.layout.fields.size();
  if (it.layout.columns.size() != count || it.layout.column_ids.size() != count ||
      std::ranges::any_of(it.layout.key, [&](size_t place) { return place >= count; }))
    throw std::runtime_error("a layout is damaged");
}

Fields Layout::KeyFields() const {
  Fields of_key;
  for (const size_t place : key) of_key.push_back(fields[place]);
  return key.empty() ? fields : of_key;
}

Claim Claim::Parse(std::string_view text) {
  try {
    return text.empty() ? Claim() : ParseStoredJson(text).get<Claim>();
  } catch (const Json::exception&) {
    return {};
  }
}

std::string Claim::PropertyOf(int32_t shard) {
  return std::string(kPropertyPrefix) + std::to_string(shard);
}

std::string Claim::ToString() const { return DumpJson(*this); }

}  // namespace tidemark::iceberg
