#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>

#include "base/units.h"

namespace tidemark {

using MessagesByTable = std::unordered_map<uint32_t, uint64_t>;

struct TableFlow {
  uint64_t messages = 0;
  double messages_per_second = 0;
};

// Counts each table's messages, and their rate over the last one or two windows. A window starts
// and ends at a flush, so that the bursts in which messages are counted do not show in the rate.
class TableRates {
 public:
  // Call this at each flush, even with no messages.
  void Add(const MessagesByTable& flushed, Instant now);
  // Starts the windows anew, and keeps the counts.
  void Restart(Duration window, Instant now);
  std::map<uint32_t, TableFlow> Read(Instant now) const;

 private:
  struct Counts {
    uint64_t total = 0;
    uint64_t at_previous_start = 0;
    uint64_t at_start = 0;
  };

  std::map<uint32_t, Counts> tables_;
  Duration window_{};
  Instant previous_start_;
  Instant start_;
  Instant flushed_;
};

}  // namespace tidemark
