#pragma once

#include <span>

#include "base/uri.h"
#include "pg/connection.h"
#include "row/table.h"

// What the SQL sinks share.
namespace tidemark::target {

// Returns the URI for libpq, without the sink's own parameters.
std::string LibpqUri(const Uri& uri);

// Connects to the target. The session has the role's own search_path, and commits at least as
// durably as the server's setting asks. `settings` are further ones, as for Connection::Set.
Result<pg::Connection> Connect(const Uri& uri, const std::stop_token& stop,
                               const std::vector<std::string>& settings = {});

// Ends the sessions of the pipeline's last worker, which may be frozen with locks held.
Status TakeOver(pg::Connection& connection, const std::string& feed_id);

// Marks `error` as coming from the sink's database, and not from the source.
Error AtTarget(Error error);

// Refuses any of `tables`, named as in SQL, whose rows the feed would read back. The first of them
// is the sink's own table, which may not exist yet.
Status CheckNotWatched(pg::Connection& connection, const SourceSchema& source,
                       const std::vector<std::string>& tables);

// Refuses a target that is the source itself, where a mirror would write to each table that joins
// the feed.
Status CheckNotSource(pg::Connection& connection, const SourceSchema& source);

// Whether the last error was about a row's values: their form, a constraint or a limit.
bool IsRowError(const pg::Connection& connection);

// Calls `write(items)`, which must write all of them or none. If an item is unfit, halving finds
// it: the others are written in order, and `refuse(item, error)` is called in the unfit item's
// turn.
template <typename Item, typename Write, typename Refuse>
Status WriteOrRefuse(std::span<const Item> items, const Write& write, const Refuse& refuse) {
  Status written = write(items);
  if (written || written.error().kind != ErrorKind::kUnfitRow) return written;
  if (items.size() == 1) return refuse(items.front(), written.error());
  TM_TRY(WriteOrRefuse(items.first(items.size() / 2), write, refuse));
  return WriteOrRefuse(items.subspan(items.size() / 2), write, refuse);
}

}  // namespace tidemark::target
