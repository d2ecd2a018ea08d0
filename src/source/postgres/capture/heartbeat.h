#pragma once

#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

#include "pg/connection.h"

namespace tidemark::pg {

inline constexpr std::string_view kHeartbeatPrefix = "tidemark";

// Writes a small transaction to the server's log at a steady pace, so that the stream has a
// timestamp and a position when nothing else changes. The heartbeats are numbered from one. One
// that fails is left out, so wait for a number or any later one. For any number of threads.
class Heartbeat {
 public:
  // `key` is a secret of the capture. It tells the capture's own floors from anybody else's.
  Heartbeat(const std::string& slot, std::string key);

  // Writes heartbeats until the connection's stop, or an error. It calls `inspect` before each
  // steady one, and at least once a second. `interval` gives the time until the next steady one.
  Status Run(Connection& connection, const std::function<Status()>& inspect,
             const std::function<Duration()>& interval);

  // Asks for a steady heartbeat that commits after this call, and whose timestamp is later than
  // `floor`. Returns its number, without waiting.
  uint64_t Hasten(Timestamp floor = {});
  // Like Hasten, for a marker: a heartbeat that no look at the catalog follows.
  uint64_t Mark();

  // What the content of each of these heartbeats starts with.
  const std::string& identity() const { return identity_; }
  // The number of the heartbeat with this content, if this object wrote it.
  std::optional<uint64_t> NumberOf(std::string_view content) const;
  // The floor of a heartbeat that the capture has ever written. Zero for any other content.
  Timestamp FloorOf(std::string_view content) const;
  // The content without its floor.
  static std::string_view NameOf(std::string_view content) {
    return content.substr(0, content.find('\n'));
  }
  // The number of the newest steady heartbeat that may have committed.
  uint64_t latest() const;
  // Every heartbeat from this number on commits after this call.
  uint64_t next() const;

 private:
  const std::string identity_;
  const std::string key_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t started_ = 0;
  uint64_t latest_ = 0;
  bool wants_beat_ = false;
  bool wants_marker_ = false;
  Timestamp floor_;  // Zero once a heartbeat with it has committed.
};

}  // namespace tidemark::pg
