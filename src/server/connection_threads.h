#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <stop_token>
#include <thread>

#include "base/error.h"

namespace tidemark::server {

// Runs each of a server's connections on a thread of its own. A thread that has finished is joined
// by the next one to finish, or by the destructor. Only one thread may call the methods.
class ConnectionThreads {
 public:
  // Waits for every connection to end. The owner has to stop the connections first.
  ~ConnectionThreads();

  // Waits until fewer than `count` connections are running.
  Status WaitForFewerThan(size_t count, const std::stop_token& stop);
  // Runs `serve`, which must not throw, on a new thread. If no thread can start, logs a warning
  // and returns false.
  [[nodiscard]] bool Start(const std::function<void()>& serve);

 private:
  using Threads = std::list<std::jthread>;

  void Finish(Threads::iterator self);

  std::mutex mutex_;
  std::condition_variable_any has_finished_;
  Threads running_;
  std::jthread last_finished_;  // Last: joined before the members that it uses are destroyed.
};

}  // namespace tidemark::server
