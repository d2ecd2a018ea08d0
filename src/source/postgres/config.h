#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pg/connection.h"
#include "source/source.h"
#include "source/table_status.h"
#include "source/transaction.h"
#include "spec/source_options.h"
#include "spec/targets.h"

namespace tidemark::pg {

// Tidemark drops only slots and publications whose names start like this.
inline constexpr std::string_view kOwnPrefix = "tidemark_";
inline constexpr std::string_view kTailPrefix = "tidemark_tail_";

// The settings of one feed's PostgreSQL source, and the names of its slot and its publication.
struct Config {
  std::string source;      // The connection string for libpq. May hold a password.
  std::string feed_id;     // Saved before the feed creates anything.
  bool temporary = false;  // The slot ends with its connection, so the feed cannot resume.
  // Whether to log warnings about the server and the tables. A retry need not repeat them.
  bool logs_warnings = true;
  Targets targets;
  SourceOptions options;
  TransactionSpace transaction_space;
  SpillSpace backlog_space;
  SpillSpace scan_space;
  ListRescans rescans;
  std::shared_ptr<CopyReader> copy_reader;  // Null unless the sink keeps a copy of each table.
  ScanProgress* scan_progress = nullptr;
  TableStatus* table_status = nullptr;
  Duration heartbeat_interval{};
  std::set<std::string> whole_topics;  // See Source::SetTopicsRemovedWhole.
  Timestamp not_before;  // A new feed's rows are later than this, whatever the server's clock says.

  // Opens a connection. If the feed needs fencing, the session is marked, so that the feed's next
  // owner can find and end it.
  Result<Connection> Connect(Connection::Mode mode, const std::stop_token& stop) const {
    TM_ASSIGN(Connection connection, Connection::Open(source, mode, stop));
    if (options.needs.fencing) TM_TRY(connection.MarkSession(own_name()));
    return connection;
  }

  // Whether consumers can remove one partition's rows, given what is known of its bounds. If not,
  // the whole table starts over.
  bool CanRemovePartition(const std::string& topic, const std::string& bounds) const {
    return !whole_topics.contains(topic) && (options.needs.exact_copy || !bounds.empty());
  }

  bool streams() const { return !options.is_scan_only(); }
  bool owns_slot() const { return streams() && options.slot.empty(); }
  bool owns_publication() const { return streams() && options.publication.empty(); }

  std::string own_name() const {
    return std::string(temporary ? kTailPrefix : kOwnPrefix) + feed_id;
  }
  std::string slot() const { return owns_slot() ? own_name() : options.slot; }
  std::string publication() const { return owns_publication() ? own_name() : options.publication; }
};

}  // namespace tidemark::pg
