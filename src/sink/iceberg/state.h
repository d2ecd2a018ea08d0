#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/timestamp.h"
#include "sink/iceberg/manifest.h"

// What a feed knows of each of its tables. All of it is stored, in the journal or in the table.
namespace tidemark::iceberg {

// Which field holds each of a source table's columns.
struct Layout {
  std::vector<uint32_t> column_ids;
  Fields columns;  // Each column's own name and type.
  Fields fields;   // Each column's field, which is at least as wide.
  std::vector<size_t> key;
  std::set<int32_t> retired;  // The fields that have held a column, and never will again.
  int32_t shard_field = 0;
  // A field above this id that no current schema has is reserved, and not dropped.
  int32_t reserved_above = 0;

  // What tells a row from the others: the key, or else all of its values.
  Fields KeyFields() const;
};

// The changes that a table's readers do not see yet, as a log that can be applied to any snapshot.
struct Stage {
  bool is_due = false;       // The table needs a new snapshot.
  bool starts_over = false;  // The rows of the current snapshot are to go.
  bool has_scan = false;     // The rows may be a part of a scan's.
  std::vector<Entry> data;   // New rows, in order. Each replaces the row that has its key.
  // The keys to remove, each with the number of new rows that came before it.
  std::vector<Entry> removals;
};

struct TableState {
  TableName name;
  std::string uuid;
  std::string former_feed;  // The feed that had the table when this one admitted it.
  uint64_t published = 0;   // The number of the last commit that the table has of this writer.
  Timestamp resolved;       // That commit's resolved timestamp.
  bool has_left = false;    // The table is no longer the feed's, once its stage is published.
  Layout layout;
  Stage stage;
};

// The properties that name a table's creator and its feed, and those of a snapshot's summary.
inline constexpr const char* kCreatorProperty = "tidemark.creator";
inline constexpr const char* kFeedProperty = "tidemark.feed";
inline constexpr const char* kResolvedProperty = "tidemark.resolved";
inline constexpr const char* kWriterProperty = "tidemark.writer";
inline constexpr const char* kCommitProperty = "tidemark.commit";
inline constexpr const char* kPreviousCommitProperty = "tidemark.previous-commit";
// A resolved timestamp follows this in the name of a tag.
inline constexpr std::string_view kTagPrefix = "tidemark-";

// What a table says of the last commit of one shard of its feed.
struct Claim {
  static constexpr std::string_view kPropertyPrefix = "tidemark.shard.";

  static Claim Parse(std::string_view text);
  static std::string PropertyOf(int32_t shard);
  std::string ToString() const;

  uint64_t commit = 0;
  int64_t snapshot_id = 0;
  int64_t sequence = 0;
  std::map<int32_t, std::string> fields;  // Those that the shard writes, with its names for them.
  int32_t highest_field = 0;              // Of all that it has ever written.
};

// These throw a std::exception for damage.
void to_json(Json& json, const TableState& it);    // NOLINT(readability-identifier-naming)
void from_json(const Json& json, TableState& it);  // NOLINT(readability-identifier-naming)

}  // namespace tidemark::iceberg
