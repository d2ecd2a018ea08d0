#include "pg/pool.h"

#include <libpq-fe.h>
#include <poll.h>

#include <utility>

#include "base/wait.h"

namespace tidemark::pg {
namespace {

using namespace std::chrono_literals;

constexpr size_t kIdleSessionsKept = 2;
constexpr Duration kIdleTimeMax = 1s;  // For the others.

// A server sends nothing to an idle session, unless it is ending it.
bool IsAlive(const Connection& connection) {
  pollfd socket{PQsocket(connection.get()), POLLIN, 0};
  return socket.fd >= 0 && poll(&socket, 1, 0) == 0;
}

// How many more sessions ordinary roles could open. Nothing if this role may not ask.
Result<std::optional<int64_t>> CountSpareSessions(Connection& connection) {
  const auto spare = connection.Query(R"(
      SELECT current_setting('max_connections')::int
           - current_setting('superuser_reserved_connections')::int
           - coalesce(current_setting('reserved_connections', true)::int, 0) - count(*)
      FROM pg_stat_get_activity(NULL) WHERE datid IS NOT NULL AND usesysid IS NOT NULL
        AND pid NOT IN (SELECT pid FROM pg_stat_get_wal_senders()))");
  if (spare) return std::optional(spare->Int(0, 0));
  if (connection.sqlstate() == kNoPrivilege) return std::optional<int64_t>();
  return spare.error();
}

}  // namespace

Connection Pool::Attach(PoolUse use, const std::stop_token& stop) {
  Connection connection(nullptr, stop);
  connection.pool_ = shared_from_this();
  connection.use_ = use;
  return connection;
}

Result<Connection> Pool::Connect(PoolUse use, const std::stop_token& stop) {
  TM_ASSIGN(std::optional<Connection> connection, TryConnect(use, kForever, stop));
  TM_CHECK(connection.has_value());
  TakeBack(*connection);
  return *std::move(connection);
}

Result<std::optional<Connection>> Pool::TryConnect(PoolUse use, Duration patience,
                                                   const std::stop_token& stop) {
  Connection connection = Attach(use, stop);
  TM_ASSIGN(const bool is_lent, Lend(connection, MonotonicNow() + patience));
  if (!is_lent) return std::optional<Connection>();
  return std::optional(std::move(connection));
}

std::shared_ptr<void> Pool::Ticket(size_t use) {
  return {this, [pool = shared_from_this(), use](void* /*unused*/) {
            const std::lock_guard lock(pool->mutex_);
            --pool->lent_[use];
            pool->changed_.notify_all();
          }};
}

Result<bool> Pool::Lend(Connection& borrower, Instant deadline) {
  const auto use = static_cast<size_t>(borrower.use_);
  const std::stop_token& stop = borrower.stop();
  const size_t left_free = deadline <= MonotonicNow() ? 2 : 0;
  while (true) {
    std::unique_lock lock(mutex_);
    const auto has_room = [&] {
      return lent_[use] + left_free < kSessionsMax[use] &&
             (lent_[use] == 0 || !idle_.empty() || MonotonicNow() >= grows_again_at_);
    };
    while (!changed_.wait_until(lock, stop, std::min(deadline, MonotonicNow() + 1s), has_room)) {
      if (stop.stop_requested()) return Stopped();
      if (MonotonicNow() >= deadline) return false;
    }
    const bool is_first = lent_[use]++ == 0;
    std::optional<Connection> session;
    Pin pin;
    for (; !session && !idle_.empty(); idle_.pop_back()) {
      Idle& idle = idle_.back();
      // The source may lead to a primary again.
      const bool is_stale =
          idle.connection.server_.is_standby && idle.since + kIdleTimeMax < MonotonicNow();
      if (is_stale || !IsAlive(idle.connection)) continue;
      session = std::move(idle.connection);
      pin = idle.pin;
    }
    lock.unlock();

    std::shared_ptr<void> ticket = Ticket(use);
    Result<Connection> opened = session ? *std::move(session) : Open(is_first, stop);
    if (opened && pin == nullptr) pin = PinFor(*opened);
    if (pin != nullptr) {
      borrower.TakeSession(*opened);
      borrower.ticket_ = std::make_shared<std::pair<std::shared_ptr<void>, Pin>>(ticket, pin);
      return true;
    }
    if (opened) {
      ticket.reset();
      if (MonotonicNow() >= deadline) return false;
      TM_TRY(Sleep(100ms, stop));
      continue;
    }
    if (is_first || opened.error().stopped()) return opened.error();
    const std::lock_guard again(mutex_);
    grows_again_at_ = MonotonicNow() + 10s;
  }
}

Pool::Pin Pool::PinFor(const Connection& session) {
  const std::string address = std::string(PQhost(session.get())) + " " + PQport(session.get());
  const std::lock_guard lock(mutex_);
  Pin pin = pin_.lock();
  if (pin == nullptr) pin_ = pin = std::make_shared<const std::string>(address);
  return *pin == address ? pin : nullptr;
}

void Pool::CloseIdle() {
  const std::lock_guard lock(mutex_);
  idle_.clear();
}

Result<Connection> Pool::Open(bool is_first, const std::stop_token& stop) const {
  TM_ASSIGN(Connection connection, Connection::Open(source_, Connection::Mode::kSql, stop));
  TM_ASSIGN(const std::optional<int64_t> spare, CountSpareSessions(connection));
  if (spare.value_or(kSpareSessions) < (is_first ? 0 : kSpareSessions)) {
    return Error{"the server has no connections left but those that it reserves",
                 "close some, or raise max_connections", Retry::kWithBackoff};
  }
  if (!mark_.empty()) TM_TRY(connection.MarkSession(mark_));
  return connection;
}

void Pool::TakeBack(Connection& borrower) {
  Connection session(nullptr, {});
  session.TakeSession(borrower);
  {
    const std::lock_guard lock(mutex_);
    const Instant now = MonotonicNow();
    idle_.push_back({std::move(session), now, pin_.lock()});
    while (idle_.size() > kIdleSessionsKept && idle_.front().since + kIdleTimeMax < now)
      idle_.erase(idle_.begin());
  }
  borrower.ticket_.reset();
}

}  // namespace tidemark::pg
