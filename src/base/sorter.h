#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <stop_token>
#include <string_view>
#include <vector>

#include "base/spool.h"

namespace tidemark {

// Sorts short records by their bytes: in memory while the monitor allows, and otherwise as runs on
// disk. A sorter serves one thread and one sort: call Add for every record, then Finish, then Next.
class Sorter {
 public:
  Sorter(const SpillSpace& space, std::stop_token stop)
      : stop_(std::move(stop)), memory_(*space.memory), spool_(space) {}

  Status Add(std::string_view record);
  Status Finish();
  // Returns the next record in order, which is valid until the next call, or nothing at the end.
  Result<std::optional<std::string_view>> Next();

 private:
  struct Slot {
    uint64_t prefix;  // The record's first eight bytes, which decide most comparisons.
    uint32_t offset;
    uint32_t size;
  };
  struct Run {
    uint64_t offset;
    uint64_t end;
  };
  struct Cursor {
    Run rest;
    Spool::Reader reader;
    std::string_view record;  // It points into `reader`, or into the spool.
  };

  std::string_view RecordOf(const Slot& slot) const {
    return records_.view().substr(slot.offset, slot.size);
  }
  void SortSlots();
  Status WriteRun();
  Status Write(std::string_view record);
  Status OpenOldestRuns();
  // Reads the cursor's next record. Returns false at the end of its run.
  Result<bool> Advance(Cursor& cursor);
  void Push(Cursor& cursor);

  const std::stop_token stop_;
  Reservation memory_;
  Bytes records_;
  std::vector<Slot> slots_;
  size_t next_slot_ = 0;

  Spool spool_;
  std::deque<Run> runs_;
  std::deque<Cursor> cursors_;
  std::vector<Cursor*> heap_;
  Cursor* current_ = nullptr;
};

}  // namespace tidemark
