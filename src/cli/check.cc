#include "base/log.h"
#include "cli/foreground.h"
#include "job/admission.h"
#include "source/postgres/admin.h"

namespace tidemark::cli {
namespace {

Result<pg::Findings> InspectShards(const Arguments& arguments, pg::Config config,
                                   const std::stop_token& stop) {
  const auto origin = MakePostgresOrigin(arguments.source, arguments.shards);
  pg::Findings all;
  std::vector<SurveyedShard> surveyed;
  for (uint32_t shard = 0; const std::string& source : arguments.sources()) {
    Origin& node = origin->Shard(shard++);
    config.source = source;
    const auto own = pg::Check(config, stop);
    if (!own) return own.error().In(node.Label());
    for (const Error& problem : own->problems) all.problems.push_back(problem.In(node.Label()));
    for (const Error& warning : own->warnings) all.warnings.push_back(warning.In(node.Label()));
    if (!own->problems.empty()) continue;
    auto schema = node.Survey({.options = config.options, .targets = config.targets}, stop);
    if (!schema) return schema.error().In(node.Label());
    surveyed.push_back({node.Label(), *std::move(schema)});
    for (Error& mismatch : FindMismatches(surveyed, config.options))
      all.problems.push_back(std::move(mismatch));
  }
  return all;
}

Result<pg::Findings> Inspect(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(const CreateChangefeed feed, FeedFromFlags(arguments));
  TM_ASSIGN(const Options options, ResolveOptions(feed.options, SinkClass::kNull));
  TM_TRY(CheckFamilies(feed.targets, options));
  const pg::Config config{.source = arguments.source, .targets = feed.targets, .options = options};
  return arguments.shards.empty() ? pg::Check(config, stop)
                                  : InspectShards(arguments, config, stop);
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
