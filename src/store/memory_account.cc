#include "store/memory_account.h"

#include <fmt/core.h>

#include "base/units.h"
#include "sql/sqlstate.h"

namespace tidemark::store {

Status MemoryAccount::Set(size_t bytes) {
  // The first step is free, so that small statements take no lock and always run.
  constexpr size_t kStepBytes = 256 * kKiB;
  const size_t wanted = bytes / kStepBytes * kStepBytes;
  if (wanted + kStepBytes < reservation_.bytes() || wanted == 0) reservation_.Resize(0);
  if (wanted > reservation_.bytes() &&
      (wanted > budget_->limit_bytes() / 2 || !reservation_.TryResize(wanted))) {
    return SqlError(
        sqlstate::kOutOfMemory,
        fmt::format("out of memory: one transaction or query may take {}, and all of "
                    "them together {}",
                    FormatBytes(budget_->limit_bytes() / 2), FormatBytes(budget_->limit_bytes())),
        "do less at once, or raise --max-sql-memory");
  }
  bytes_ = bytes;
  return {};
}

}  // namespace tidemark::store
