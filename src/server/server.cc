#include "server/server.h"

#include <poll.h>
#include <pthread.h>

#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "server/wire/connection.h"

namespace tidemark::server {
namespace {

// Beyond this many, the oldest makes room, so those that never log in cannot keep a client out.
constexpr size_t kStrangersMax = 128;

constexpr Duration kLookInterval = std::chrono::milliseconds(500);

Error Busy(std::string_view cause) {
  return SqlError(sqlstate::kTooManyConnections, std::string(cause),
                  "close some connections, or raise the server's --max-connections");
}

Error ShuttingDown() { return SqlError(sqlstate::kShutdown, "the server is shutting down"); }

}  // namespace

void UseDeepStacks() {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 16 * kMiB);
  pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

std::string PsqlCommand(const Listener& listener, const std::string& state) {
  std::string psql =
      fmt::format("psql -h {} -p {} -U {}", listener.host(), listener.port(), kUserName);
  if (state.empty()) return psql;
  std::string quoted;
  for (const char c : state) quoted += c == '\'' ? "'\\''" : std::string(1, c);
  return fmt::format("PGPASSWORD=$(cat '{}/password') {}", quoted, psql);
}

Result<std::string> KeptPassword(const std::string& state) {
  const std::string path = state + "/password";
  TM_ASSIGN(auto kept, ReadFile(path));
  if (!kept) TM_TRY(ReplaceFile(path, kept.emplace(RandomHex(32) + "\n")));
  std::string password = kept->substr(0, kept->find_first_of("\r\n"));
  if (!password.empty()) return password;
  return Error{path + " is empty", "write a password in it, or remove it to get a new one"};
}

void Server::Run(Listener& listener, const std::stop_token& stop) {
  UseDeepStacks();
  const std::jthread watcher([&] {
    while (!stop.stop_requested()) {
      (void)Sleep(kLookInterval, stop);
      CancelForThoseWhoLeft();
    }
  });
  std::vector<std::jthread> workers;
  while (!stop.stop_requested()) {
    auto socket = listener.Accept(stop);
    if (!socket) {
      if (!socket.error().stopped()) LogWarning(socket.error());
      (void)Sleep(std::chrono::seconds(1), stop);
      continue;
    }
    std::unique_lock lock(mutex_);
    waiting_ = *std::move(socket);
    if (strangers_.size() >= kStrangersMax) strangers_.front()->Stop();
    if (idle_workers_ == 0 && strangers_.size() < kStrangersMax) {
      try {
        workers.emplace_back([this, stop] { Work(stop); });
      } catch (const std::system_error& error) {
        LogWarning("cannot start a thread for a connection: {}", error.what());
        waiting_.reset();
      }
    }
    changed_.notify_all();
    changed_.wait(lock, stop, [this] { return !waiting_; });
  }
}

// Or an endless statement would keep its place and its core. It acts at the second look, so that a
// client may send a short statement and leave.
void Server::CancelForThoseWhoLeft() {
  const std::lock_guard lock(mutex_);
  for (auto& [key, client] : admitted_) {
    if (client.has_left) client.canceler->Cancel();
    pollfd watched{client.fd, POLLRDHUP, 0};
    client.has_left = poll(&watched, 1, 0) > 0;
  }
}

void Server::Work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (true) {
    ++idle_workers_;
    if (!changed_.wait(lock, stop, [this] { return waiting_.has_value(); })) return;
    --idle_workers_;
    Channel channel(*std::exchange(waiting_, std::nullopt), options_.stall_timeout,
                    instance_.sql_memory());
    changed_.notify_all();
    Handle(channel, lock, stop);
  }
}

// It is called, and returns, with `lock` held, so that the lists always have this connection.
void Server::Handle(Channel& channel, std::unique_lock<std::mutex>& lock,
                    const std::stop_token& stop) {
  ChildStop evicted(stop);
  const auto place = strangers_.insert(strangers_.end(), &evicted);
  lock.unlock();
  Result<Login> login = Contained([&] { return LogIn(channel, options_.login, evicted.token()); });
  lock.lock();
  // Even with the right password, since Run is waiting for this worker.
  if (evicted.token().stop_requested() && !(login && login->cancels)) {
    login =
        stop.stop_requested() ? ShuttingDown() : Busy("too many connections have not logged in");
  }
  if (login && !login->cancels && admitted_.size() >= options_.connections_max) {
    login = Busy("sorry, too many clients already");
  }
  if (!login) {
    lock.unlock();
    channel.Close(login.error(), evicted.token());
    lock.lock();
  }
  strangers_.erase(place);
  if (!login) return;
  if (login->cancels) {
    if (const auto found = admitted_.find(*login->cancels); found != admitted_.end())
      found->second.canceler->Cancel();
    return;
  }

  Canceler canceler;
  uint64_t key = 0;
  do {
    // Its first half is shown as a process id.
    key = *ParseNumber<uint64_t>(RandomHex(16), 16) >> 1;
  } while (!admitted_.emplace(key, Admitted{&canceler, channel.socket().fd()}).second);
  lock.unlock();
  const Status served = Contained(
      [&] { return Connection(instance_, channel, canceler, stop).Serve(login->settings, key); });
  if (!served && served.error().kind == ErrorKind::kExhausted) LogWarning(served.error());
  if (!served) channel.Close(served.error().stopped() ? ShuttingDown() : served.error(), stop);
  lock.lock();
  admitted_.erase(key);
}

}  // namespace tidemark::server
