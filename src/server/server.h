#pragma once

#include <condition_variable>
#include <cstdint>
#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include "server/instance.h"
#include "server/listener.h"
#include "server/wire/login.h"

namespace tidemark::server {

class Canceler;

struct ServerOptions {
  LoginRules login;
  size_t connections_max = 100;
  Duration stall_timeout = std::chrono::hours(1);
};

// For threads that start from now on. The deepest statement needs more than the 2MB that they get
// under `ulimit -s unlimited`.
void UseDeepStacks();

// The password in the state directory, which it makes if there is none.
Result<std::string> KeptPassword(const std::string& state);
// A shell command that connects. It reads the kept password of `state`, unless that is empty.
std::string PsqlCommand(const Listener& listener, const std::string& state);

// Answers PostgreSQL's protocol, with a thread for each connection.
class Server {
 public:
  Server(Instance& instance, ServerOptions options)
      : instance_(instance), options_(std::move(options)) {}

  // Returns after a stop, once every connection has ended.
  void Run(Listener& listener, const std::stop_token& stop);

 private:
  struct Admitted {
    Canceler* canceler;
    int fd;
    bool has_left = false;  // At the last look.
  };

  void Work(const std::stop_token& stop);
  void Handle(Channel& channel, std::unique_lock<std::mutex>& lock, const std::stop_token& stop);
  void CancelForThoseWhoLeft();

  Instance& instance_;
  const ServerOptions options_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::optional<FileDescriptor> waiting_;  // For the next free worker.
  size_t idle_workers_ = 0;
  std::list<ChildStop*> strangers_;        // The connections that are not admitted, oldest first.
  std::map<uint64_t, Admitted> admitted_;  // By their keys for cancel requests.
};

}  // namespace tidemark::server
