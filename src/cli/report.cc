#include "base/log.h"
#include "cli/commands.h"

namespace tidemark::cli {

ExitStatus Report(const Error& error, ExitStatus status) {
  fmt::print(stderr, "error: {}\n", Printable(error.cause, true));
  if (!error.remedy.empty()) fmt::print(stderr, "remedy: {}\n", Printable(error.remedy));
  return status;
}

}  // namespace tidemark::cli
