#include "pg/pool.h"

#include <libpq-fe.h>
#include <poll.h>

#include <numeric>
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

}  // namespace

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

// A place in one use's share, which is given up with the session.
struct Pool::Ticket {
  Ticket(std::shared_ptr<Pool> lender, size_t share) : pool(std::move(lender)), use(share) {}
  ~Ticket() {
    const std::lock_guard lock(pool->mutex_);
    --pool->lent_[use];
    pool->changed_.notify_all();
  }

  const std::shared_ptr<Pool> pool;
  const size_t use;
  Pin pin;
};

Result<bool> Pool::Lend(Connection& borrower, Instant deadline) {
  const auto use = static_cast<size_t>(borrower.use_);
  const std::stop_token& stop = borrower.stop();
  const size_t left_free = deadline <= MonotonicNow() ? 2 : 0;
  const auto has_room = [&] {
    return lent_[use] + left_free < kSessionsMax[use] &&
           (lent_[use] == 0 || !idle_.empty() || MonotonicNow() >= grows_again_at_);
  };
  do {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_until(lock, stop, std::min(deadline, MonotonicNow() + 1s), has_room)) {
      if (stop.stop_requested()) return Stopped();
      continue;
    }
    auto ticket = std::make_shared<Ticket>(shared_from_this(), use);
    const bool is_first = lent_[use]++ == 0;
    std::optional<Idle> idle = TakeIdle();
    lock.unlock();

    Result<Connection> session = idle ? std::move(idle->connection) : Open(is_first, stop);
    if (session) ticket->pin = PinFor(*session);
    if (!session) {
      if (is_first || session.error().stopped()) return session.error();
      const std::lock_guard again(mutex_);
      grows_again_at_ = MonotonicNow() + 10s;
    } else if (ticket->pin) {
      borrower.TakeSession(*session);
      borrower.ticket_ = std::move(ticket);
      return true;
    } else if (MonotonicNow() < deadline) {
      ticket.reset();
      TM_TRY(Sleep(100ms, stop));
    }
  } while (MonotonicNow() < deadline);
  return false;
}

std::optional<Pool::Idle> Pool::TakeIdle() {
  while (!idle_.empty()) {
    Idle idle = std::move(idle_.back());
    idle_.pop_back();
    // A standby's session is not kept long, since the address may lead to a primary again.
    const bool is_stale =
        idle.connection.server_.is_standby && idle.since + kIdleTimeMax < MonotonicNow();
    if (!is_stale && IsAlive(idle.connection)) return idle;
  }
  return std::nullopt;
}

Pool::Pin Pool::PinFor(const Connection& session) {
  const std::string address = std::string(PQhost(session.get())) + " " + PQport(session.get());
  const std::lock_guard lock(mutex_);
  Pin pin = pin_.lock();
  if (pin == nullptr) pin_ = pin = std::make_shared<const std::string>(address);
  return *pin == address ? pin : nullptr;
}

Status Pool::OpenSecond(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  if (std::accumulate(lent_.begin(), lent_.end(), idle_.size()) != 1) return {};
  lock.unlock();
  TM_ASSIGN(Connection session, Open(false, stop));
  Pin pin = PinFor(session);
  lock.lock();
  if (pin) idle_.push_back({std::move(session), MonotonicNow(), std::move(pin)});
  changed_.notify_all();
  return {};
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
