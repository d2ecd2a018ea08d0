#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <thread>

#include "base/uri.h"
#include "base/wait.h"
#include "pg/pool.h"
#include "sink/sql/schema/object.h"

namespace tidemark::mirror {

// Waits for the lock under which one session at a time reconciles a feed's schema, and keeps it for
// the session.
Status LockSchema(pg::Connection& target, const std::string& feed_id);

// Follows the source's DDL beside the stream, on a thread and a connection of its own. The catalog
// shows only the present, so a reading is applied once the mirror has reached the reading's time:
// the rows then satisfy its constraints. The sink's thread calls the methods.
class Builder {
 public:
  Builder(Uri target, std::shared_ptr<pg::Pool> source, std::string feed_id)
      : target_(std::move(target)), source_(std::move(source)), feed_id_(std::move(feed_id)) {}

  // Ends the work in hand, and begins none until the next Resume. Call it before any DDL.
  void Pause();
  // Call this after the first commit, and after each that follows a Pause. `reading`, if there
  // is one, is a whole one for `scope`, and saves the wait for a newer one's time.
  void Resume(const Scope& scope, std::optional<Reading> reading);
  // Call this before changes are written. A build that would keep them waiting gives way.
  void NoteChanges();
  void NoteResolved(Timestamp resolved) { resolved_nanos_ = resolved.wall_nanos; }
  // Rises when the target's tables may have changed.
  uint64_t generation() const { return generation_; }

 private:
  void Work(const std::stop_token& stop);
  // Returns how long to rest.
  Result<Duration> Round(const Scope& scope, const std::stop_token& stop);
  Status Apply(const Scope& scope, const std::stop_token& stop);
  Result<pg::Connection> Connect(const std::stop_token& stop) const;
  bool MakeIndexes(const Scope& scope, const std::vector<const Object*>& indexes,
                   const std::stop_token& stop) const;
  bool MayBlock();

  const Uri target_;
  const std::shared_ptr<pg::Pool> source_;
  const std::string feed_id_;

  std::mutex mutex_;
  std::shared_ptr<const Scope> scope_;  // Null while it is paused.
  std::optional<Reading> given_;
  std::stop_source round_;
  std::mutex round_mutex_;  // Held for each round.

  std::atomic<int64_t> resolved_nanos_ = 0;
  std::atomic<uint64_t> generation_ = 0;
  std::atomic<Instant> changed_at_{};
  std::atomic<bool> is_blocking_ = false;
  std::atomic<bool> has_given_way_ = false;

  // These belong to the thread.
  std::shared_ptr<const Scope> read_for_;
  std::string stamp_;
  std::optional<Reading> pending_;
  Instant read_due_;
  Instant retry_at_ = Instant::max();
  Duration retry_pause_{};
  std::set<std::string> warned_;

  std::jthread thread_;
};

}  // namespace tidemark::mirror
