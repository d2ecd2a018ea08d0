#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/uri.h"
#include "sink/sink.h"

// How verify reads what a feed has written to a sink.
namespace tidemark {

namespace pg {
class Connection;
}

// One message, in JSON. The views are valid only during the call that receives the message.
struct DeliveredMessage {
  // The message's stream, numbered from zero. Each stream has its own order and its own resolved
  // messages.
  size_t stream = 0;
  std::string_view topic;  // The feed's name for the topic. Empty if only the value names it.
  std::string_view key;
  std::string_view value;
  std::string_view place;  // With `position`, locates the message in a finding.
  int64_t position = 0;
  bool is_after_trim = false;  // The stream's messages before this one are gone.
};

// Reads a sink's messages from the beginning. For one thread.
class MessageReadback {
 public:
  using Visit = std::function<Status(const DeliveredMessage&)>;

  virtual ~MessageReadback() = default;
  // Passes some unread messages to `visit`, or waits a moment for more. Returns whether the reading
  // has reached the end of what the sink held at the start.
  virtual Result<bool> ReadMore(const Visit& visit, const std::stop_token& stop) = 0;
  virtual size_t streams() const = 0;
};

// Called for each message or file that cannot be read. Reading then goes on.
using OnUnreadable = std::function<void(const std::string& place, const std::string& cause)>;

struct ReadbackRequest {
  const Uri& uri;
  SinkContext context;  // Only `options` and `encoding` are set.
  const std::vector<TableVersion>& tables;
  std::string files_dir;  // The --files-dir of the server that runs the feed.
  // A slower shard may still add output that sorts before another's.
  bool has_stragglers = false;
  bool awaits_resolved = false;  // The reader goes on until a resolved message.
  OnUnreadable on_unreadable;
};

using ReadBackMessages = Result<std::unique_ptr<MessageReadback>>(const ReadbackRequest& request,
                                                                  const std::stop_token& stop);

// A feed's tables in PostgreSQL, as they are now.
struct Original {
  pg::Connection& connection;
  const std::vector<TableVersion>& tables;
  std::function<bool(const TablePath&)> would_watch;
  bool has_rules = false;
  bool follows_drops = false;
};

// The steps by which a copy takes its source's place. Those that return a list of texts say what
// stands in the way. For one thread.
class Handover {
 public:
  struct Progress {
    Timestamp resolved;
    int64_t writes = 0;  // Rises with each commit that has rows.
  };
  using Obstacles = Result<std::vector<std::string>>;

  virtual ~Handover() = default;
  virtual Result<Progress> ReadProgress() = 0;
  // Builds all that the running feed allows. The copy has to have reached the present.
  virtual Obstacles Complete(const Original& original) = 0;
  // Names what the source has, and no feed copies.
  virtual Result<std::vector<std::string>> ListUncopied(const Original& original) = 0;
  // Makes the rest, and ends the feed if Progress::writes is still what `check` then returns.
  // Otherwise the feed goes on.
  virtual Obstacles Finish(const Original& original,
                           const std::function<Result<int64_t>()>& check) = 0;
  // Removes the feed's own state, once the feed has ended.
  virtual Status Clear() = 0;
};

// Gives SQL access to a sink's copy of the source's tables, which has the same table names. For one
// thread.
class TableReadback {
 public:
  virtual ~TableReadback() = default;
  virtual pg::Connection& connection() = 0;
  // Returns the resolved timestamp of the feed that copies `table`. Fails if there is no such feed.
  virtual Result<Timestamp> ReadResolved(const TableVersion& table) = 0;
  // Says in words how the copy's schema differs from what its feed should have made of `original`.
  virtual Result<std::vector<std::string>> FindDrift(const Original& original) = 0;
  // The readback must outlive the result.
  virtual Result<std::unique_ptr<Handover>> BeginHandover(const std::string& feed_id) = 0;
};

using ReadBackTables = Result<std::unique_ptr<TableReadback>>(const Uri& uri,
                                                              const std::stop_token& stop);

// Reads the rows of a sink that takes snapshots. Its cells are no PostgreSQL text forms, but two
// are equal only for equal values. For one thread.
class SnapshotReadback {
 public:
  using Visit = std::function<Status(std::span<const Cell> cells)>;

  virtual ~SnapshotReadback() = default;
  // Returns a timestamp up to which the copy of `table` is complete, or zero.
  virtual Result<Timestamp> ReadResolved(const TableVersion& table, uint32_t shards) = 0;
  // Passes on the rows of the current snapshot, with a cell for each of the columns of `table`.
  virtual Status ReadRows(const TableVersion& table, const Visit& visit) = 0;
  // Passes on the source's `cells` as ReadRows would, and any beyond the columns as they are.
  // `table` must outlive the readback.
  virtual Status AsStored(const TableVersion& table, std::span<const Cell> cells,
                          const Visit& visit) = 0;
};

// `space` must outlive the result.
using ReadBackSnapshots = Result<std::unique_ptr<SnapshotReadback>>(const Uri& uri,
                                                                    const SpillSpace& space,
                                                                    const std::stop_token& stop);

}  // namespace tidemark
