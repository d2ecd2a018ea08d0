#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include "source/postgres/config.h"
#include "source/postgres/scan/piece.h"

namespace tidemark::pg {

// The threads that read pieces, each on a connection from the pool. A thread starts when there is
// work for it. One thread submits. `config` must outlive the pool.
class PiecePool {
 public:
  // `mark` asks for a marker, from any thread, and returns its number.
  PiecePool(const Config& config, bool with_stored_generated, std::function<uint64_t()> mark)
      : config_(config), with_stored_generated_(with_stored_generated), mark_(std::move(mark)) {}

  // The pool drops a piece that nobody else holds any more.
  void Submit(const std::shared_ptr<PieceRead>& read);

 private:
  void Work(const std::stop_token& stop);
  // Returns null after a stop.
  std::shared_ptr<PieceRead> Take(const std::stop_token& stop);

  const Config& config_;
  const bool with_stored_generated_;
  const std::function<uint64_t()> mark_;

  std::mutex mutex_;
  std::condition_variable_any submitted_;
  std::deque<std::weak_ptr<PieceRead>> queue_;
  size_t idle_ = 0;                    // The threads that wait for a piece.
  std::vector<std::jthread> threads_;  // Last, since the threads use the other members.
};

}  // namespace tidemark::pg
