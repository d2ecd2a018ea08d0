#include "job/budgets.h"

#include <algorithm>

namespace tidemark {

Result<Limits> Limits::Parse(std::string_view max_memory, std::string_view max_disk,
                             std::string_view max_log) {
  constexpr size_t kMemoryBytesMin = 8 * kMiB;
  const auto memory = ParseBytes(max_memory);
  if (!memory) return memory.error().In("--max-memory");
  const auto disk = ParseBytesOrZero(max_disk);
  if (!disk) return disk.error().In("--max-disk");
  const auto log = ParseBytesOrZero(max_log);
  if (!log) return log.error().In("--max-log");
  if (*memory >= kMemoryBytesMin) return Limits{*memory, *disk, *log};
  return Error{"--max-memory is too low", "give at least " + FormatBytes(kMemoryBytesMin)};
}

// The monitors' floors let a feed move at a fair speed when stalled feeds hold all the memory.
JobBudgets::JobBudgets(Budgets& process)
    : directory_(process.directory_),
      meters_(process.meters_),
      memory_(process.memory_, process.memory_.limit_bytes() / 2),
      changes_(memory_, memory_.limit_bytes() / 2, 512 * kKiB),
      sorting_(memory_, memory_.limit_bytes() / 4, 512 * kKiB),
      scans_(memory_, std::min(memory_.limit_bytes() / 4, 16 * kMiB), kMiB),
      // A larger buffer is no faster.
      buffer_(memory_, std::min(memory_.limit_bytes() / 4, 8 * kMiB), kMiB),
      spilling_(memory_, 0),  // Holds only the bytes on their way to the disk.
      sink_(memory_, memory_.limit_bytes() / 4, kMiB),
      transaction_disk_(process.disk_, process.disk_.limit_bytes()),
      buffer_disk_(process.buffers_disk_, process.buffers_disk_.limit_bytes()) {}

TransactionSpace JobBudgets::transaction() {
  return {{&changes_, &transaction_disk_, &directory_},
          {&sorting_, &transaction_disk_, &directory_}};
}

BufferSpace JobBudgets::buffer() { return {&buffer_, {&spilling_, &buffer_disk_, &directory_}}; }

}  // namespace tidemark
