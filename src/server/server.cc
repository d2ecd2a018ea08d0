#include "server/server.h"

#include <absl/strings/str_replace.h>
#include <poll.h>
#include <pthread.h>

#include <memory>
#include <thread>

#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "base/variables.h"
#include "server/connection_threads.h"
#include "server/wire/connection.h"

namespace tidemark::server {
namespace {

// When this many connections have not logged in, a new one evicts the oldest. So connections that
// never log in cannot keep a real client out.
constexpr size_t kPendingLoginsMax = 128;

constexpr Duration kDisconnectCheckInterval = std::chrono::milliseconds(500);

Error Busy(const char* cause, const char* remedy) {
  return SqlError(sqlstate::kTooManyConnections, cause, remedy);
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
  const std::string quoted = absl::StrReplaceAll(state, {{"'", R"('\'')"}});
  return fmt::format("PGPASSWORD=$(cat '{}/password') {}", quoted, psql);
}

Result<Reloaded<Password>> WatchPassword(const char* given, const std::string& state) {
  const std::string path = state + "/password";
  Reloaded<Password>::Read read = [path]() -> Result<std::string> {
    TM_ASSIGN(const auto kept, ReadFile(path));
    std::string password = kept ? kept->substr(0, kept->find_first_of("\r\n")) : "";
    if (!password.empty()) return password;
    return Error{path + " is empty", "write a password in it, or remove it to get a new one"};
  };
  if (given != nullptr) {
    read = std::bind_front(ExpandFiles, std::string(given), Escaping::kNone);
  } else if (ReadFile(path).value_or("") == std::nullopt) {
    TM_TRY(ReplaceFile(path, RandomHex(32) + "\n"));
  }
  return Reloaded<Password>::Load("the server's password", std::move(read),
                                  [](const std::string& text) -> Result<Password> {
                                    TM_ASSIGN(Verifier verifier, Verifier::Of(text));
                                    return Password{text, std::move(verifier)};
                                  });
}

void Server::Run(Listener& listener, const std::stop_token& stop) {
  UseDeepStacks();
  const std::jthread watcher([&] {
    while (!stop.stop_requested()) {
      (void)Sleep(kDisconnectCheckInterval, stop);
      CancelDisconnected();
    }
  });
  ConnectionThreads threads;
  while (auto accepted = listener.Accept(stop)) {
    const auto fd = std::make_shared<FileDescriptor>(*std::move(accepted));
    const Result<PendingLogin> pending = AddPendingLogin(stop);
    if (!pending) return;
    if (!threads.Start(
            [this, fd, entry = *pending, stop] { Serve(std::move(*fd), entry, stop); })) {
      const std::lock_guard lock(mutex_);
      RemovePendingLogin(*pending);
    }
  }
}

// If the list is full, evicts the oldest connection and waits for its entry to go.
Result<Server::PendingLogin> Server::AddPendingLogin(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto has_room = [this] { return pending_logins_.size() < kPendingLoginsMax; };
  if (!has_room()) pending_logins_.front().Stop();
  if (!login_ended_.wait(lock, stop, has_room)) return Stopped();
  return pending_logins_.emplace(pending_logins_.end(), stop);
}

void Server::RemovePendingLogin(PendingLogin pending) {
  pending_logins_.erase(pending);
  login_ended_.notify_all();
}

// Cancels the statements of clients that have disconnected. Otherwise an endless statement would
// hold a connection and a core for ever. A statement is canceled only at the second check that
// finds its client gone, so that a client may send a short statement and leave.
void Server::CancelDisconnected() {
  const std::lock_guard lock(mutex_);
  for (auto& [key, client] : admitted_) {
    if (client.was_disconnected) client.canceler->Cancel();
    pollfd watched{client.fd, POLLRDHUP, 0};
    client.was_disconnected = poll(&watched, 1, 0) > 0;
  }
}

// The connection moves from `pending_logins_` to `admitted_` under one hold of the lock, so that it
// always counts against one of the two limits.
void Server::Serve(FileDescriptor fd, PendingLogin pending, const std::stop_token& stop) {
  Channel channel(std::move(fd), options_.stall_timeout, instance_.sql_memory());
  const std::stop_token evicted = pending->token();
  Result<Login> login = Contained([&] { return LogIn(channel, options_.login, evicted); });
  std::unique_lock lock(mutex_);
  // An evicted client is refused even if it has just given the right password.
  if (evicted.stop_requested() && !(login && login->cancel_key)) {
    login = stop.stop_requested() ? ShuttingDown()
                                  : Busy("too many connections have not logged in", "try again");
  }
  if (login && !login->cancel_key && admitted_.size() >= options_.connections_max) {
    login = Busy("sorry, too many clients already",
                 "close some connections, or raise the server's --max-connections");
  }
  if (!login) {
    lock.unlock();
    channel.Close(login.error(), evicted);
    lock.lock();
  }
  RemovePendingLogin(pending);
  if (!login) return;
  if (login->cancel_key) {
    if (const auto found = admitted_.find(*login->cancel_key); found != admitted_.end())
      found->second.canceler->Cancel();
    return;
  }

  Canceler canceler;
  uint64_t key = 0;
  do {
    // Clients show the upper half of the key as a process id, so the sign bit stays clear.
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
