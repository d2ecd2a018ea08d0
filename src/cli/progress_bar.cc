#include "cli/progress_bar.h"

#include <algorithm>

#include "base/log.h"
#include "base/wait.h"

namespace tidemark::cli {
namespace {

std::string Draw(const ScanProgress& progress) {
  constexpr uint64_t kWidth = 24;
  const uint64_t total = progress.bytes_total;
  if (total == 0) return "";
  const uint64_t done = std::min<uint64_t>(progress.bytes_done, total);
  return fmt::format("scan [{:<{}}] {:3}% of {}, {} rows", std::string(done * kWidth / total, '='),
                     kWidth, done * 100 / total, FormatBytes(total), progress.rows.load());
}

}  // namespace

std::jthread ShowProgressBar(const ScanProgress& progress) {
  return std::jthread([&progress](const std::stop_token& stop) {
    while (Sleep(std::chrono::milliseconds(100), stop)) SetStatusLine(Draw(progress));
    SetStatusLine("");
  });
}

}  // namespace tidemark::cli
