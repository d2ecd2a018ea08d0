#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/spool.h"

namespace tidemark {

// Keeps, in one spill file, the records of many output files that are not yet due. Unlike in a
// Spool, each run has its own checksum, since runs are small and are taken back in another order.
// For one thread. The disk space stays reserved until Clear.
class RecordSpill {
 public:
  struct Run {
    std::string_view records;
    size_t count = 0;
  };
  struct Place {
    uint64_t offset = 0;
    uint32_t size = 0;
    uint32_t count = 0;
    uint32_t checksum = 0;
  };

  explicit RecordSpill(const SpillSpace& space)
      : directory_(*space.directory), disk_(*space.disk) {}

  // Writes the runs, and returns the place of each. Returns nothing if there is no room for all of
  // them, or if the write fails.
  std::optional<std::vector<Place>> Put(std::span<const Run> runs);
  // Appends the run's records to `out`.
  Status Take(const Place& place, Bytes& out);
  void Clear();

  // How many places Put has returned that are not yet taken.
  size_t places() const { return places_; }

 private:
  const SpillDirectory& directory_;
  Reservation disk_;
  FileDescriptor file_;
  std::string path_;
  size_t places_ = 0;
};

}  // namespace tidemark
