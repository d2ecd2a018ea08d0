#include "job/check.h"
#include "base/log.h"
#include "cli/foreground.h"

namespace tidemark::cli {
namespace {

Result<Findings> Inspect(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(const CreateChangefeed feed, FeedFromFlags(arguments));
  TM_ASSIGN(const Options options, ResolveOptions(feed.options, SinkClass::kNull));
  TM_TRY(CheckFamilies(feed.targets, options));
  return CheckSource(*MakePostgresOrigin(arguments.source, arguments.shards), feed.targets, options,
                     stop);
}

void Print(std::string_view label, const std::vector<Error>& findings) {
  for (const Error& finding : findings) {
    fmt::print("{}: {}\n", label, Printable(finding.cause));
    if (!finding.remedy.empty()) fmt::print("  remedy: {}\n", Printable(finding.remedy));
  }
}

}  // namespace

ExitStatus Check(const Arguments& arguments, const std::stop_token& stop) {
  const auto findings = Inspect(arguments, stop);
  if (!findings) return Report(findings.error(), kExitRefused);
  Print("problem", findings->problems);
  Print("warning", findings->warnings);
  if (!findings->problems.empty()) return kExitFailed;
  fmt::print("ok: {}\n", arguments.targets.empty() ? "the server and the role are ready for feeds"
                                                   : "nothing stands in this feed's way");
  return kExitOk;
}

}  // namespace tidemark::cli
