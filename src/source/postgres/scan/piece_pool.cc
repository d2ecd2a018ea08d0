#include "source/postgres/scan/piece_pool.h"

#include <algorithm>
#include <utility>

#include "base/contained.h"
#include "base/log.h"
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

std::shared_ptr<PieceRead> PiecePool::Take(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (submitted_.wait(lock, stop, [this] { return !queue_.empty(); }) &&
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
  const auto connect = [&]() -> Status {
    TM_ASSIGN(Connection connection, config_.pool->Connect(PoolUse::kPiece, stop));
    worker = std::make_unique<PieceWorker>(config_, with_stored_generated_, std::move(connection));
    return {};
  };
  while (const std::shared_ptr<PieceRead> read = Take(stop)) {
    if (worker == nullptr) read->status = Contained(connect);
    if (worker != nullptr && !worker->Read(*read)) worker.reset();
    std::unique_lock lock(mutex_);
    ++idle_;
    lock.unlock();
    if (read->status && !read->is_overtaken) read->marker = mark_();
    read->is_done = true;
  }
}

}  // namespace tidemark::pg
