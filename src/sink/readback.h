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

// One message, in JSON. Its views last for the call that gets it.
struct DeliveredMessage {
  size_t stream = 0;       // A sequence that has its own order and resolved messages, from zero.
  std::string_view topic;  // As the feed names it. Empty if the value has to say.
  std::string_view key;
  std::string_view value;
  std::string_view place;  // With `position`, for a finding.
  int64_t position = 0;
  bool is_after_trim = false;  // The stream's messages before this one are gone.
};

// Reads a sink's messages from the beginning. For one thread.
class MessageReadback {
 public:
  using Visit = std::function<Status(const DeliveredMessage&)>;

  virtual ~MessageReadback() = default;
  // Passes on some of what it has not yet read, or waits a moment for more. Returns whether it has
  // come to the end of what there was at first.
  virtual Result<bool> ReadMore(const Visit& visit, const std::stop_token& stop) = 0;
  virtual size_t streams() const = 0;
};

// Hears of each message or file that cannot be read. Reading goes on after it.
using OnUnreadable = std::function<void(const std::string& place, const std::string& cause)>;

struct ReadbackRequest {
  const Uri& uri;
  SinkContext context;  // Only its options and its encoding are set.
  const std::vector<TableVersion>& tables;
  std::string files_dir;  // That of the server that runs the feed.
  // A slower shard may still add output that sorts before another's.
  bool has_stragglers = false;
  OnUnreadable on_fault;
};

using ReadBackMessages = Result<std::unique_ptr<MessageReadback>>(const ReadbackRequest& request,
                                                                  const std::stop_token& stop);

// A sink's copy of the source's tables, which has their names and answers SQL. For one thread.
class TableReadback {
 public:
  virtual ~TableReadback() = default;
  virtual pg::Connection& connection() = 0;
  // How far the feed that copies `table` has resolved. An error if there is no such feed.
  virtual Result<Timestamp> ReadResolved(const TableVersion& table) = 0;
};

using ReadBackTables = Result<std::unique_ptr<TableReadback>>(const Uri& uri,
                                                              const std::stop_token& stop);

}  // namespace tidemark
