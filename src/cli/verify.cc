#include <fmt/format.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "job/budgets.h"
#include "job/references.h"
#include "verify/audit.h"

namespace tidemark::cli {
namespace {

// Shows progress: on a terminal as one line that is redrawn, and otherwise as a log line every five
// seconds.
class ProgressLine {
 public:
  void operator()(const std::string& line) {
    const Instant now = MonotonicNow();
    if (now < due_) return;
    due_ =
        now + (is_terminal_ ? Duration(std::chrono::milliseconds(100)) : std::chrono::seconds(5));
    is_terminal_ ? SetStatusLine(line) : LogInfo("{}", line);
  }

 private:
  bool is_terminal_ = isatty(STDERR_FILENO) != 0;
  Instant due_;
};

void PrintFinding(const std::string& line) {
  SetStatusLine("");
  fmt::print("{}\n", line);
  std::fflush(stdout);
}

std::string Describe(const verify::Summary& summary) {
  std::string text = fmt::format("{} rows in the tables", summary.source_rows);
  if (summary.messages > 0)
    text += fmt::format(", {} messages, {} repeats", summary.messages, summary.repeats);
  if (summary.busy_rows > 0)
    text += fmt::format(", {} that changed meanwhile and were left out", summary.busy_rows);
  for (const std::string& what : summary.uncompared) text += "; " + Printable(OneLine(what));
  const bool is_whole = summary.busy_rows == 0 && summary.uncompared.empty();
  if (summary.findings == 0) return (is_whole ? "ok: " : "incomplete: ") + text;
  return fmt::format("{} finding{}{}: {}", summary.findings, summary.findings == 1 ? "" : "s",
                     summary.findings > verify::Report::kNamedMax
                         ? fmt::format(", of which {} are named", verify::Report::kNamedMax)
                         : "",
                     text);
}

Result<verify::Outcome> Audit(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(const CreateChangefeed written, ParseCreateChangefeed(arguments.statement));
  TM_ASSIGN(FilledFeed filled, FillIn(written));
  TM_ASSIGN(const Limits limits, Limits::Parse(arguments.max_memory, arguments.max_disk));
  const auto wait_max = ParseDuration(arguments.wait);
  if (!wait_max) return wait_max.error().In("--wait");
  // Half of the budget is for sorting, and the other half for reading.
  Monitor memory(limits.memory_bytes / 2);
  Monitor disk(limits.disk_bytes);
  const SpillDirectory directory = SpillDirectory::Temporary();
  return verify::Verify({arguments.sources(),
                         std::move(filled.statement),
                         *wait_max,
                         arguments.files_dir,
                         {&memory, &disk, &directory}},
                        {PrintFinding, ProgressLine()}, stop);
}

}  // namespace

ExitStatus Verify(const Arguments& arguments, const std::stop_token& stop) {
  const auto outcome = Audit(arguments, stop);
  SetStatusLine("");
  if (!outcome) return Report(outcome.error(), kExitRefused);
  const auto& [summary, started] = *outcome;
  if (!summary && summary.error().stopped()) {
    return Report({"it was interrupted before its end", "run the same command again"}, kExitFailed);
  }
  if (!summary) return Report(summary.error(), started ? kExitFailed : kExitRefused);
  fmt::print("{}\n", Describe(*summary));
  return summary->findings == 0 ? kExitOk : kExitFailed;
}

}  // namespace tidemark::cli
