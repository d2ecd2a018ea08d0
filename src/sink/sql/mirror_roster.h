#pragma once

#include <map>
#include <set>
#include <span>
#include <string>

#include "pg/connection.h"
#include "row/row.h"
#include "sink/existing_rows.h"
#include "sink/sql/loader.h"
#include "sink/sql/mirror_ddl.h"
#include "sink/sql/mirror_table.h"
#include "sink/sql/schema/follower.h"
#include "sink/sql/shared_columns.h"
#include "spec/sink_options.h"

namespace tidemark::mirror {

// Keeps the list of the tables that a feed has in its target, and creates, alters and empties them
// as notices arrive. A table that the source drops stays in the target with its rows, until a
// successor takes its name; only schema=full drops it. For one thread. The constructor's arguments
// must outlive the roster.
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

  // Makes the target ready for the source's tables. `stored` is what TakeStored gave at the last
  // commit, or empty. The caller has run kBeginCreating. After many new tables, Start commits and
  // begins again. `follower` and `loader` may be null. The loader gets the new tables that have a
  // scan ahead, without their keys.
  Status Start(std::string_view stored, const SourceSchema& source, SchemaFollower* follower,
               Loader* loader);

  // Whether Follow has to run in the same transaction as the rows. A new table's first notice
  // usually need not, since following it twice does no harm.
  bool NeedsTransaction(const Row& notice) const;

  Status Follow(const Row& notice);

  // Returns the roster's text, to commit with the rows, or nothing if it is unchanged since the
  // last call.
  std::optional<std::string> TakeStored();

 private:
  // A table that is new to the feed.
  struct Entrant {
    const TableVersion* table = nullptr;
    bool is_scanned = false;
    bool exists = false;  // In the target.
  };

  Status Join(const TableVersion& table);
  Status Rename(const TableVersion& from, const TableVersion& to);
  Status Admit(std::span<const Entrant> entrants, Loader* loader);
  Status Make(std::span<const NewTable> tables, Loader* loader);
  Status CheckFit(std::span<const Entrant> entrants);
  Status PrepareForScans(std::span<const Entrant> entrants);
  Status RemoveRows(const Row& notice);
  Status RemovePartition(const Row& notice);

  pg::Connection& connection_;
  const SinkOptions& options_;
  const Conditions& conditions_;
  const ExistingRows existing_rows_;
  const std::string& feed_id_;
  SharedColumns* const shared_;  // Null without shards.
  SchemaFollower* follower_ = nullptr;
  // Both are by SQL name.
  std::set<std::string> live_;
  std::map<std::string, TableVersion> dropped_;
  bool is_changed_ = true;
};

}  // namespace tidemark::mirror
