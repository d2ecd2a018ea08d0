#pragma once

#include <map>
#include <set>
#include <string>

#include "pg/connection.h"
#include "row/row.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/shared_columns.h"
#include "spec/sink_options.h"

namespace tidemark::mirror {

// Feeds take turns at creating tables.
inline constexpr const char* kBeginCreating =
    "BEGIN; SELECT pg_advisory_xact_lock(hashtext('tidemark_mirror'))";

// What a scan makes of the rows that a table has in the target already.
enum class ExistingRows : uint8_t { kRefuse, kReplace, kKeep };

// The tables that a feed has in its target. One that the source drops stays there with its rows,
// until a successor takes its name.
class Roster {
 public:
  Roster(pg::Connection& connection, const SinkOptions& options, const Conditions& conditions,
         ExistingRows existing_rows, const std::string& feed_id, SharedColumns* shared)
      : connection_(connection),
        options_(options),
        conditions_(conditions),
        existing_rows_(existing_rows),
        feed_id_(feed_id),
        shared_(shared) {}

  // Takes what TakeStored gave at the last commit, or an empty text, and makes the target ready for
  // the source's tables. It follows kBeginCreating, and commits after many new tables.
  Status Start(std::string_view stored, const SourceSchema& source);

  // Not for a table's first notice, which can be followed again.
  bool NeedsTransaction(const Row& notice) const;

  Status Follow(const Row& notice);

  // What to commit with the rows, unless it is as at the last call.
  std::optional<std::string> TakeStored();

 private:
  Status Admit(const TableVersion& table, bool is_scanned);
  Status PrepareForScan(const TableVersion& table);
  Status RemoveRows(const Row& notice);

  pg::Connection& connection_;
  const SinkOptions& options_;
  const Conditions& conditions_;
  const ExistingRows existing_rows_;
  const std::string& feed_id_;
  SharedColumns* const shared_;  // Null without shards.
  // Both are by SQL name.
  std::set<std::string> live_;
  std::map<std::string, TableVersion> dropped_;
  bool is_changed_ = true;
};

}  // namespace tidemark::mirror
