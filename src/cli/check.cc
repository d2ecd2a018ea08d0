#include "job/check.h"

#include <algorithm>
#include <cstdio>
#include "base/log.h"
#include "base/text.h"
#include "cli/foreground.h"
#include "source/registry.h"

namespace tidemark::cli {
namespace {

Result<Findings> Inspect(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(CreateChangefeed feed, FeedFromFlags(arguments));
  feed.sink_uri = kDiscardingSink;
  const auto database = OpenSourceDatabase({arguments.source}, arguments.shards);
  TM_ASSIGN(const JobSpec spec, SpecOf(feed, database->traits(), true));
  // A source that cannot be reached is an error of the command, and not a finding.
  TM_ASSIGN(Findings findings, CheckSource(*database, feed.targets, spec.options, stop));
  Budgets budgets({}, SpillDirectory::Temporary());
  if (!arguments.targets.empty()) CheckMessages(spec, *database, budgets, findings, stop);
  return findings;
}

std::string Summary(const std::vector<Error>& findings) {
  const std::string first = Printable(OneLine(findings.front().cause));
  return findings.size() == 1 ? first : fmt::format("{}, and {} more", first, findings.size() - 1);
}

void Print(std::string_view label, const std::vector<Error>& findings) {
  for (const Error& finding : findings) {
    fmt::print("{}: {}\n", label, Printable(finding.cause));
    if (!finding.remedy.empty()) fmt::print("  remedy: {}\n", Printable(finding.remedy));
  }
}

// A feed that sends all of its tables has nothing to report, so their list is only a hint.
void Print(const std::vector<Outflow>& tables) {
  const auto is_whole = [](const Outflow& table) {
    return !table.sent.empty() && table.hashed.empty() && table.held.empty() &&
           table.filter.empty();
  };
  std::FILE* out = std::ranges::all_of(tables, is_whole) ? stderr : stdout;
  for (const Outflow& table : tables) {
    const bool is_excluded = table.sent.empty() && table.hashed.empty();
    const std::string filter = table.filter.empty() ? "" : " WHERE " + Printable(table.filter);
    fmt::print(out, "table {}{}\n", Printable(table.table), is_excluded ? ": held back" : filter);
    for (const auto& [label, names] :
         {std::pair("sent", &table.sent), std::pair("hashed", &table.hashed),
          std::pair("held back", &table.held)}) {
      if (!names->empty()) fmt::print(out, "  {}: {}\n", label, Printable(Join(*names, ", ")));
    }
  }
}

}  // namespace

ExitStatus Check(const Arguments& arguments, const std::stop_token& stop) {
  const auto findings = Inspect(arguments, stop);
  if (!findings) return Report(findings.error(), kExitRefused);
  for (const Error& hint : findings->hints)
    fmt::print(stderr, "hint: {}; {}\n", Printable(hint.cause), Printable(hint.remedy));
  Print(findings->tables);
  Print("problem", findings->problems);
  Print("warning", findings->warnings);
  Print("warning", findings->omissions);
  if (!findings->problems.empty()) {
    fmt::print("not ready: {}\n", Summary(findings->problems));
    return kExitFailed;
  }
  if (!findings->omissions.empty()) {
    fmt::print("incomplete: {}\n", Summary(findings->omissions));
    return kExitOk;
  }
  fmt::print("ok: {}\n", arguments.targets.empty() ? "the server and the role are ready for feeds"
                                                   : "nothing stands in this feed's way");
  return kExitOk;
}

}  // namespace tidemark::cli
