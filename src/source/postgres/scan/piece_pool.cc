#include "source/postgres/scan/piece_pool.h"

#include <algorithm>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
#include "base/wait.h"
#include "source/postgres/scan/piece_worker.h"

namespace tidemark::pg {

void PiecePool::Submit(const std::shared_ptr<PieceRead>& read) {
  const std::lock_guard lock(mutex_);
  queue_.push_back(read);
  submitted_.notify_all();
  if (queue_.size() <= idle_ ||
      threads_.size() >= std::clamp(std::thread::hardware_concurrency(), 2U, 4U))
    return;
  ++idle_;
  threads_.emplace_back([this, context = LogContext()](const std::stop_token& stop) {
    SetLogContext(context);
    Work(stop);
  });
}

std::shared_ptr<PieceRead> PiecePool::Take(Duration patience, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (submitted_.wait_for(lock, stop, patience, [this] { return !queue_.empty(); }) &&
         !stop.stop_requested()) {
    std::shared_ptr<PieceRead> read = queue_.front().lock();
    queue_.pop_front();
    if (read == nullptr) continue;
    --idle_;
    return read;
  }
  return nullptr;
}

void PiecePool::Work(const std::stop_token& stop) {
  std::unique_ptr<PieceWorker> worker;
  const auto disconnect = [&] {
    const std::lock_guard lock(mutex_);
    connected_ -= worker != nullptr ? 1 : 0;
    worker.reset();
  };
  const auto connect = [&]() -> Status {
    TM_ASSIGN(Connection connection, config_.Connect(Connection::Mode::kSql, stop));
    worker = std::make_unique<PieceWorker>(config_, with_stored_generated_, std::move(connection));
    const std::lock_guard lock(mutex_);
    ++connected_;
    return {};
  };
  while (!stop.stop_requested()) {
    std::shared_ptr<PieceRead> read =
        Take(worker != nullptr ? std::chrono::seconds(1) : kForever, stop);
    if (read == nullptr) {
      disconnect();
      continue;
    }
    const Status connected = worker != nullptr ? Status() : Contained(connect);
    if (connected && !worker->Read(*read)) disconnect();
    std::unique_lock lock(mutex_);
    if (!connected && connected_ > 0) {
      // The server has no connection to spare, so the piece goes to a thread that has one.
      queue_.push_front(std::exchange(read, nullptr));
      submitted_.notify_all();
      lock.unlock();
      (void)Sleep(std::chrono::seconds(10), stop);
      lock.lock();
    }
    ++idle_;
    lock.unlock();
    if (read == nullptr) continue;
    if (!connected) read->status = connected;
    if (read->status && !read->is_overtaken) read->marker = mark_();
    read->is_done = true;
  }
}

}  // namespace tidemark::pg
