#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <thread>

#include "base/wait.h"
#include "log/log.h"
#include "source/capture_view.h"
#include "source/postgres/access.h"
#include "source/postgres/capture/board.h"
#include "source/postgres/capture/heartbeat.h"
#include "source/postgres/capture/keeper.h"
#include "source/postgres/capture/shared_publication.h"

namespace tidemark::pg {

// Reads one slot into a change log, for all the feeds that are its members, whether they run or
// not. It has one heartbeat and one watch on the catalog. After a failure it tries again by itself
// if it is lasting, and otherwise when it is asked to. For any number of threads.
class Capture {
 public:
  struct Options {
    Access access;
    std::string identity;  // Of the database. See Source::Connect.
    std::string key;       // See Heartbeat.
    // Where a lasting capture has its logs. Empty for a capture that ends with its feed's attempt.
    std::string directory;
    CaptureSpace space;
    std::shared_ptr<SharedPublication> publication;
    // See Keeper::Parts. Both may be empty.
    std::function<double()> share;
    std::function<Status(const Members::List&, const std::stop_token&)> move;
  };

  // Opens the logs, and neither connects nor starts a thread.
  static Result<std::shared_ptr<Capture>> Open(Options options);
  ~Capture() { Stop(); }

  // Starts to capture, if there is a position to start from. May be repeated.
  void Start();
  // Stops for good. The readers then fail at the log's end.
  void Stop();
  // Whether a slot has been made, or may have been, that some feed or the log depends on.
  bool has_begun() const;

  // Returns once the slot is being read. If it is not, this tries again at once, and returns why
  // that fails. After an error of the kind kGap, or one that no retry can mend, the log still has
  // all that came before.
  Status AwaitStreaming(const std::stop_token& stop) { return Try({}, stop); }
  // Like AwaitStreaming, and makes a new slot if the capture has a gap, or none yet. Feeds that are
  // before the new slot's start then have a gap. With `is_forced`, it does so in any case.
  // `replication` is the connection to use, if the slot is to end with it.
  Status Mend(bool is_forced, const std::stop_token& stop,
              std::optional<Connection> replication = {});
  // Reads all that follows `position` from the slot again. Fails with a gap if the slot lacks it.
  Status Reread(const Position& position, const std::stop_token& stop);

  // Waits until the log has a heartbeat from after this call, and later than `floor`.
  Status AwaitPresent(Timestamp floor, const std::stop_token& stop);
  // Returns a survey that began after this call, or null if there is none within `patience`.
  Result<std::shared_ptr<const Survey>> AwaitSurvey(Duration patience, const std::stop_token& stop);

  // Call this when a member's checkpoint has moved.
  void NoteProgress() { keeper_.Wake(); }

  const Options& options() const { return options_; }
  const Access& access() const { return options_.access; }
  Members& members() { return members_; }
  Heartbeat& heartbeat() { return heartbeat_; }
  const Board& board() const { return board_; }
  const Keeper& keeper() const { return keeper_; }
  changelog::Log& changes() { return changes_; }
  changelog::Log& values() { return values_; }
  bool is_streaming() const {
    const std::lock_guard lock(mutex_);
    return is_streaming_;
  }
  // Why the slot is not being read. Nothing while it is, or while a try is under way.
  std::optional<Error> failure() const;
  CaptureView View() const;

 private:
  // What a try is to do before it streams.
  struct Request {
    bool mends = false;
    bool replaces_slot = false;
    std::optional<Position> rereads;
    std::optional<Connection> replication;
    std::optional<std::string> refusal;  // The gap that has kept the try from rereading.
    bool is_done = false;
  };

  explicit Capture(Options options);

  Status Try(const std::shared_ptr<Request>& request, const std::stop_token& stop);
  template <typename Condition>
  Result<bool> Await(Condition condition, Duration patience, const std::stop_token& stop);

  // These run on the capture's own thread.
  void Run(const std::stop_token& stop);
  Status Stream(Request& request, ChildStop& running);
  Result<Position> MakeSlot(Connection& catalog, Connection& replication);
  Result<Position> ChooseStart(Connection& catalog, Request& request);
  Result<changelog::Notes> BeginLogAt(const Position& start);
  void StartFetcher();
  Status Beat(const std::stop_token& stop);
  Duration HeartbeatInterval() const;

  const Options options_;
  Members members_;
  Heartbeat heartbeat_;
  Board board_;
  Confirmation confirmation_;
  changelog::Log changes_;
  changelog::Log values_;
  Keeper keeper_;
  std::string instance_;  // The running server that the log's end has come from, if that is known.

  mutable std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<Request> request_;  // For the next try.
  ChildStop* running_ = nullptr;      // Ends the present try.
  bool is_starting_ = false;
  bool is_streaming_ = false;
  bool is_ending_ = false;  // No try begins any more.
  bool is_stopped_ = false;
  std::optional<Error> failure_;
  bool is_final_ = false;  // The stream itself has met `failure_`, and would meet it again.

  std::mutex threads_mutex_;
  std::jthread fetcher_;  // Only the capture's own thread starts it.
  std::jthread keeping_;
  std::jthread thread_;
};

// Whether the capture cannot go on after this error, however often it tries.
inline bool EndsCapture(const Error& error) {
  return error.kind == ErrorKind::kGap || error.retry == Retry::kNever;
}

}  // namespace tidemark::pg
