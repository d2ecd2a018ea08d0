#pragma once

#include <condition_variable>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

#include "base/background.h"
#include "pg/connection.h"
#include "source/postgres/config.h"
#include "source/postgres/stream/promotion.h"

namespace tidemark::pg {

inline constexpr std::string_view kHeartbeatPrefix = "tidemark";

// Writes a small transaction to the log at a steady pace, so that the stream has a timestamp and a
// position when nothing else changes. Its thread is the one that no sink can hold up, so it also
// notices a server that shuts down or comes to take the feed for a synchronous standby, and
// unpublishes a table whose updates have begun to fail.
//
// Any thread may call it. The first error ends the heartbeats, and failure() then returns it.
class Heartbeat {
 public:
  // After an error, `on_failure` is called once, on the heartbeat's thread.
  Heartbeat(const Config& config, PromotionWatch& promotions, const std::stop_token& stop,
            std::function<void()> on_failure);

  // Asks for a heartbeat, and returns its number once it has committed.
  Result<uint64_t> BeatNow();

  // Like BeatNow, but does not wait.
  void Hasten();
  // Asks for a marker: a heartbeat that commits after this call, and that does not count as one of
  // the steady ones. Returns its number, without waiting.
  uint64_t Mark();

  std::string ContentOf(uint64_t number) const { return identity_ + std::to_string(number); }

  // The number of the heartbeat with this content, if this object wrote it.
  std::optional<uint64_t> NumberOf(std::string_view content) const;
  // The number of the newest heartbeat that may have committed, not counting markers.
  uint64_t latest() const;
  // Every heartbeat from this number on commits after this call.
  uint64_t next() const;
  std::optional<Error> failure() const;

 private:
  Status Run(const std::stop_token& stop);
  Status Inspect(Connection& connection);
  Duration UntilNextBeat() const;

  const Config& config_;
  PromotionWatch& promotions_;
  const std::stop_token stop_;
  const std::string identity_;

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t started_ = 0;
  uint64_t committed_ = 0;
  uint64_t latest_ = 0;
  bool wants_beat_ = true;
  bool wants_marker_ = false;
  std::optional<Error> failure_;
  // Unpublishing waits for locks, which heartbeats must not.
  Background<bool> unpublisher_;
  std::string unpublish_error_;
  std::jthread thread_;
};

}  // namespace tidemark::pg
