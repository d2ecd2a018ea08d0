#pragma once

#include <span>

#include "base/uri.h"
#include "pg/connection.h"
#include "row/table.h"

// What the SQL sinks share.
namespace tidemark::target {

// What libpq is given.
std::string LibpqUri(const Uri& uri);

// With the role's own search_path, and commits that are at least as durable as the server's own.
Result<pg::Connection> Connect(const Uri& uri, const std::stop_token& stop);

// Ends the sessions of the pipeline's last worker, which may be frozen with locks held.
Status TakeOver(pg::Connection& connection, const std::string& feed_id);

// `error` as one of the sink's, and not the source's.
Error AtTarget(Error error);

// Refuses a table, named as in SQL, whose rows the feed would read back. The first is the
// sink's own, which may not exist yet.
Status CheckNotWatched(pg::Connection& connection, const SourceSchema& source,
                       const std::vector<std::string>& tables);

// Refuses the source itself, where a mirror would write to each table that joins the feed.
Status CheckNotSource(pg::Connection& connection, const SourceSchema& source);

// Whether the last error was about a row's values: their form, a constraint or a limit.
bool BlamesRow(const pg::Connection& connection);

// Calls `write(items)`, which writes all of them or none. If one of them is to blame, it writes the
// others, in order, and calls `refuse(item, error)` in that one's turn.
template <typename Item, typename Write, typename Refuse>
Status WriteOrRefuse(std::span<const Item> items, const Write& write, const Refuse& refuse) {
  Status written = write(items);
  if (written || written.error().kind != ErrorKind::kUnfitRow) return written;
  if (items.size() == 1) return refuse(items.front(), written.error());
  TM_TRY(WriteOrRefuse(items.first(items.size() / 2), write, refuse));
  return WriteOrRefuse(items.subspan(items.size() / 2), write, refuse);
}

}  // namespace tidemark::target
