#pragma once

#include <cstdint>
#include <map>
#include <mutex>

#include "store/engine.h"

namespace tidemark::store {

// Hands out the numbers of serial columns. A number that was committed is never given again, though
// a restart or a rollback leaves a gap. For any number of threads.
class Sequences {
 public:
  explicit Sequences(Engine& engine) : engine_(engine) {}

  Result<int64_t> Next(uint32_t id);
  void Forget(uint32_t id, Batch& batch);

 private:
  struct Counter {
    int64_t last = 0;
    int64_t saved = 0;
  };

  Engine& engine_;
  std::mutex mutex_;
  std::map<uint32_t, Counter> counters_;
};

}  // namespace tidemark::store
