#include "server/connection_threads.h"

#include <utility>

#include "base/contained.h"
#include "base/log.h"

namespace tidemark::server {

ConnectionThreads::~ConnectionThreads() {
  std::unique_lock lock(mutex_);
  has_finished_.wait(lock, [this] { return running_.empty(); });
}

Status ConnectionThreads::WaitForFewerThan(size_t count, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return has_finished_.wait(lock, stop, [&] { return running_.size() < count; }) ? Status()
                                                                                 : Stopped();
}

bool ConnectionThreads::Start(const std::function<void()>& serve) {
  const Status started = Contained([&] {
    // The lock keeps the new thread from finishing before it is in `running_`.
    const std::lock_guard lock(mutex_);
    Threads added(1);
    added.front() = std::jthread([this, serve, self = added.begin()] {
      serve();
      Finish(self);
    });
    running_.splice(running_.end(), added);
    return Status();
  });
  if (!started) LogWarning(started.error().In("cannot start a thread for a connection"));
  return started.has_value();
}

void ConnectionThreads::Finish(Threads::iterator self) {
  std::jthread previous;  // Declared first, so that it is joined after the lock is released.
  const std::lock_guard lock(mutex_);
  previous = std::exchange(last_finished_, std::move(*self));
  running_.erase(self);
  has_finished_.notify_all();
}

}  // namespace tidemark::server
