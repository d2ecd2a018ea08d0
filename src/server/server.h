#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <string>

#include "base/wait.h"
#include "server/instance.h"
#include "server/listener.h"
#include "server/wire/login.h"

namespace tidemark::server {

class Canceler;

// Who may connect to a Server, how many at once, and for how long a client may stall.
struct ServerOptions {
  LoginRules login;
  size_t connections_max = 100;
  Duration stall_timeout = std::chrono::hours(1);
};

// Gives a large stack to every thread that starts from now on. The most deeply nested statement
// needs more than the 2MB that a thread gets under `ulimit -s unlimited`.
void UseDeepStacks();

// The password is `given`, which may name a file. If that is null, it is kept in the state
// directory, and generated at first.
Result<Reloaded<Password>> WatchPassword(const char* given, const std::string& state);
// Returns a shell command that connects psql to `listener`. Unless `state` is empty, the command
// reads the password from that state directory.
std::string PsqlCommand(const Listener& listener, const std::string& state);

// Serves SQL clients over PostgreSQL's protocol, with a thread for each connection.
class Server {
 public:
  Server(Instance& instance, ServerOptions options)
      : instance_(instance), options_(std::move(options)) {}

  // Returns after a stop, once every connection has ended.
  void Run(Listener& listener, const std::stop_token& stop);

 private:
  // A connection that has logged in.
  struct Admitted {
    Canceler* canceler;
    int fd;
    bool was_disconnected = false;  // At the previous check.
  };

  // A connection's entry in `pending_logins_`. Stopping the entry evicts the connection.
  using PendingLogin = std::list<ChildStop>::iterator;

  Result<PendingLogin> AddPendingLogin(const std::stop_token& stop);
  void RemovePendingLogin(PendingLogin pending);  // The caller holds `mutex_`.
  void Serve(FileDescriptor fd, PendingLogin pending, const std::stop_token& stop);
  void CancelDisconnected();

  Instance& instance_;
  const ServerOptions options_;
  std::mutex mutex_;
  std::condition_variable_any login_ended_;
  std::list<ChildStop> pending_logins_;    // The connections that have not logged in, oldest first.
  std::map<uint64_t, Admitted> admitted_;  // By the key that a cancel request gives.
};

}  // namespace tidemark::server
