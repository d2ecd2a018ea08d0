#include "base/error.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

namespace tidemark {

Error Error::In(std::string_view context) const {
  return {fmt::format("{}: {}", context, cause), remedy, retry, kind, sqlstate};
}

Error Stopped() { return {"stopped", "", Retry::kNever, ErrorKind::kStopped}; }

Error SystemError(std::string_view action, int errno_value) {
  Error error{fmt::format("{}: {}", action, std::generic_category().message(errno_value))};
  switch (errno_value) {
    case ENOSPC:
    case EDQUOT:
      error.remedy = "free some space on that disk";
      error.retry = Retry::kWithBackoff;
      error.kind = ErrorKind::kDiskFull;
      break;
    case EMFILE:
    case ENFILE:
      error.remedy = "raise the limit on open files (ulimit -n)";
      error.retry = Retry::kWithBackoff;
      break;
    case EACCES:
    case EPERM:
    case EROFS:
      error.remedy = "give this user access to it, or choose another path";
      break;
    default:
      error.remedy = "check the path and the disk that holds it";
  }
  return error;
}

void CheckFailed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "tidemark: bug: {} is false at {}:{}\n", condition, file, line);
  std::abort();
}

}  // namespace tidemark
