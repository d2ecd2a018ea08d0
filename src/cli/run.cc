#include "cli/foreground.h"

namespace tidemark::cli {

ExitStatus Run(const Arguments& arguments, const std::stop_token& stop) {
  const auto feed = ParseCreateChangefeed(arguments.statement);
  if (!feed) return Report(feed.error(), kExitRefused);
  return RunInForeground(arguments, *feed, true, stop);
}

}  // namespace tidemark::cli
