#pragma once

#include <filesystem>
#include <stop_token>
#include <vector>

#include "base/spool.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {

// With this token, a call that would have to wait gives up instead.
inline std::stop_token NoWaiting() {
  std::stop_source source;
  source.request_stop();
  return source.get_token();
}

// Budgets, and a directory to spill to.
struct TestSpace {
  explicit TestSpace(size_t memory_bytes = 16 * kMiB, size_t disk_bytes = 1024 * kMiB)
      : memory(memory_bytes), disk(disk_bytes) {}

  operator SpillSpace() { return {&memory, &disk, &directory}; }

  std::vector<std::string> Files() const {
    std::vector<std::string> paths;
    for (const auto& entry : std::filesystem::recursive_directory_iterator(state.path())) {
      if (entry.is_regular_file()) paths.push_back(entry.path());
    }
    return paths;
  }

  Monitor memory;
  Monitor disk;
  const TempDir state;
  const SpillDirectory directory = SpillDirectory::InState(state.path());
};

inline void FlipByte(const std::string& path, std::streamoff offset) {
  std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
  const int byte = file.seekg(offset).get();
  file.seekp(offset).put(static_cast<char>(~byte));
}

}  // namespace tidemark
