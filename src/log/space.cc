#include "log/space.h"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include "base/units.h"

namespace tidemark::changelog {
namespace {

bool LeavesTenthFree(const std::string& directory, size_t bytes) {
  struct statvfs info{};
  if (statvfs(directory.c_str(), &info) != 0) return true;  // The write will report the problem.
  return info.f_bavail * info.f_frsize >= bytes + info.f_blocks * info.f_frsize / 10;
}

}  // namespace

Status Space::Grow(Reservation& held, size_t bytes, double share, const std::string& directory) {
  const auto limit = static_cast<size_t>(share * static_cast<double>(monitor_.limit_bytes()));
  const bool has_disk = LeavesTenthFree(directory, bytes);
  if (has_disk && monitor_.used_bytes() + bytes <= limit && held.TryResize(held.bytes() + bytes))
    return {};
  short_until_ = MonotonicNow() + std::chrono::milliseconds(200);
  if (!has_disk) {
    return Error{fmt::format("less than a tenth of the disk that holds {} is free", directory),
                 "free some room there", Retry::kWithBackoff, ErrorKind::kDiskFull};
  }
  return Error{fmt::format("it has reached --max-log, {}", FormatBytes(monitor_.limit_bytes())),
               "get the feeds that hold it moving, or raise --max-log", Retry::kWithBackoff,
               ErrorKind::kDiskFull};
}

}  // namespace tidemark::changelog
