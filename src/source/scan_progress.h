#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

namespace tidemark {

struct ScanExtent {
  uint64_t bytes_done = 0;
  uint64_t bytes_total = 0;

  ScanExtent& operator+=(const ScanExtent& other) {
    bytes_done += other.bytes_done;
    bytes_total += other.bytes_total;
    return *this;
  }
  double share() const {
    return bytes_total == 0 ? 0
                            : static_cast<double>(bytes_done) / static_cast<double>(bytes_total);
  }
};

// How far a feed's scans have come, for display. For any number of threads.
class ScanProgress {
 public:
  using Tables = std::map<uint32_t, ScanExtent>;  // By the table's id.

  // Replaces the tables that are being scanned. `finished_bytes` are those of the tables that are
  // done.
  void Set(Tables tables, uint64_t finished_bytes = 0);
  // A table is done once it has all its bytes.
  void Advance(uint32_t table, uint64_t bytes);
  // Returns whether there was a scan.
  bool End();

  // Nothing while there is no scan.
  std::optional<ScanExtent> extent() const;
  Tables tables() const;

  std::atomic<uint64_t> rows = 0;

 private:
  mutable std::mutex mutex_;
  std::optional<ScanExtent> extent_;
  Tables tables_;
};

}  // namespace tidemark
