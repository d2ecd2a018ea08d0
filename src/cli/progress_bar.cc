#include "cli/progress_bar.h"

#include "base/log.h"
#include "base/wait.h"

namespace tidemark::cli {
namespace {

std::string Draw(const Activity::Scan& scan) {
  constexpr uint64_t kWidth = 24;
  const auto [done, total] = ScanExtent(scan);
  if (total == 0) return "";
  return fmt::format("scan [{:<{}}] {:3}% of {}, {} rows", std::string(done * kWidth / total, '='),
                     kWidth, done * 100 / total, FormatBytes(total), scan.rows);
}

}  // namespace

std::jthread ShowProgressBar(const Job& job) {
  return std::jthread([&job](const std::stop_token& stop) {
    while (Sleep(std::chrono::milliseconds(100), stop))
      SetStatusLine(Draw(job.View().activity.scan.value_or(Activity::Scan())));
    SetStatusLine("");
  });
}

}  // namespace tidemark::cli
