#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "columnar/field.h"
#include "sink/iceberg/files.h"

// What a writer has to know of a table's metadata file.
namespace tidemark::iceberg {

using Json = nlohmann::json;
using columnar::Field;
using columnar::Fields;

// With shards, each table has this column and is partitioned by it.
inline constexpr const char* kShardColumn = "_tidemark_shard";

struct Snapshot {
  int64_t id = 0;
  std::optional<int64_t> parent;
  int64_t sequence = 0;
  int64_t time_millis = 0;
  std::string manifest_list;
  Properties summary;  // Only the entries that a feed adds.
};

// A partition spec that a feed can write: none, or by kShardColumn.
struct Spec {
  int32_t shard_field = 0;  // Zero if the spec has no partitions.
  int32_t partition_field = 0;
};

// The part that a writer keeps.
struct Metadata {
  int format_version = 2;
  std::string uuid;
  std::string location;
  int64_t last_sequence = 0;
  int64_t next_row_id = 0;
  int64_t updated_millis = 0;
  int32_t last_field_id = 0;
  int32_t last_partition_field_id = 0;
  int schema_id = 0;
  Fields schema;
  int spec_id = 0;
  std::map<int, Spec> specs;  // Those of other kinds are left out.
  Properties properties;
  std::optional<Snapshot> current;
  int64_t oldest_millis = 0;  // The time of the oldest snapshot.

  std::string Property(std::string_view name) const {
    const auto found = properties.find(name);
    return found == properties.end() ? "" : found->second;
  }
};

// The part that grows with each commit.
struct History {
  std::map<int64_t, Snapshot> snapshots;
  std::map<std::string, int64_t> refs;  // Each branch's and tag's snapshot.
  std::map<int, Fields> schemas;        // Those with a type that a feed cannot write are left out.

  // The snapshots that lead to `current`, newest first, as far as they are kept.
  std::vector<const Snapshot*> Ancestry(const std::optional<Snapshot>& current) const;
};

struct LoadedTable {
  Metadata metadata;
  History history;
  Properties access;  // How to reach the table's files.
};

// An error has a cause that does not name the table.
Result<LoadedTable> ParseMetadata(const Json& json);

Json SchemaAsJson(const Fields& fields, int schema_id);
Json SpecFieldsAsJson(const Spec& spec);

// The highest id in `fields`, at any depth.
int32_t HighestId(const Fields& fields);
// Gives `field` and its parts the ids that follow `last`.
void AssignIds(Field& field, int32_t& last);
const Field* FindField(const Fields& fields, int32_t id);

inline int64_t NowMillis() {
  using namespace std::chrono;
  return duration_cast<milliseconds>(system_clock::now().time_since_epoch()).count();
}

}  // namespace tidemark::iceberg
