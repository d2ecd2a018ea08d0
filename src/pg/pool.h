#pragma once

#include <array>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

#include "pg/connection.h"

namespace tidemark::pg {

// Each use has its own share of the pool, so that none can keep another waiting.
enum class PoolUse : uint8_t {
  kCapture,   // Heartbeats, and looks at the catalog.
  kQuery,     // Any other short statement.
  kPiece,     // Pieces of scans, and fetches of large values.
  kSnapshot,  // First scans, which may keep a session for minutes.
};

// A bounded pool of sessions with one database. A Connection from the pool has a session only for a
// statement, or for a transaction, so nothing that a statement leaves in its session can be relied
// on. Each use may always have one session. It gets more only while the server has some to spare.
// For any number of threads.
class Pool final : public std::enable_shared_from_this<Pool> {
 public:
  static constexpr std::array<size_t, 4> kSessionsMax{3, 3, 4, 6};  // By use.
  // The pool opens no further session unless the server could still take this many others.
  static constexpr int64_t kSpareSessions = 5;

  // Unless `mark` is empty, each session is marked with it. See Connection::MarkSession.
  Pool(std::string source, std::string mark) : source_(std::move(source)), mark_(std::move(mark)) {}

  // Returns a connection that knows nothing of the server until its first statement.
  Connection Attach(PoolUse use, const std::stop_token& stop);
  // Fails if the server cannot be reached.
  Result<Connection> Connect(PoolUse use, const std::stop_token& stop);
  // Returns a connection that has its session already, or nothing if none is free within
  // `patience`. With zero patience, the last two sessions of the use's share are left to others.
  Result<std::optional<Connection>> TryConnect(PoolUse use, Duration patience,
                                               const std::stop_token& stop);
  // Opens a second session ahead of its use, if the pool has only one and the server has more.
  Status OpenSecond(const std::stop_token& stop);
  // Call this after a failure, since the source's address may now lead to another server.
  void CloseIdle();

 private:
  friend class Connection;

  // The host and port that all the sessions have. It lasts as long as one of them does.
  using Pin = std::shared_ptr<const std::string>;
  struct Ticket;
  struct Idle {
    Connection connection;
    Instant since;
    Pin pin;
  };

  // Gives `borrower` a session, and returns whether there was one by the deadline.
  Result<bool> Lend(Connection& borrower, Instant deadline);
  void TakeBack(Connection& borrower);
  Result<Connection> Open(bool is_first, const std::stop_token& stop) const;
  std::optional<Idle> TakeIdle();  // The caller holds `mutex_`.
  // Null if the other sessions are with another of the source's hosts.
  Pin PinFor(const Connection& session);

  const std::string source_;
  const std::string mark_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::array<size_t, kSessionsMax.size()> lent_{};
  std::vector<Idle> idle_;  // The last is the newest.
  Instant grows_again_at_;
  std::weak_ptr<const std::string> pin_;
};

// How many more sessions ordinary roles could open. Nothing if this role may not ask.
Result<std::optional<int64_t>> CountSpareSessions(Connection& connection);

}  // namespace tidemark::pg
