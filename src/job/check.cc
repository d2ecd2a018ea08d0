#include "job/check.h"

#include "job/outflow.h"
#include "job/shard/admission.h"
#include "job/trial.h"

namespace tidemark {

Result<Findings> CheckSource(SourceDatabase& database, const Targets& targets,
                             const Options& options, const std::stop_token& stop) {
  const SourceRequest request{.options = options.source, .targets = targets};
  if (database.shards() == 1) return database.Inspect(request, stop);
  Findings all;
  std::vector<DescribedShard> described;
  for (uint32_t shard = 0; shard < database.shards(); ++shard) {
    SourceDatabase& node = database.Shard(shard);
    const auto own = node.Inspect(request, stop);
    if (!own) return own.error().In(node.Label());
    for (const Error& problem : own->problems) all.problems.push_back(problem.In(node.Label()));
    for (const Error& warning : own->warnings) all.warnings.push_back(warning.In(node.Label()));
    for (const Error& hint : own->hints) all.hints.push_back(hint.In(node.Label()));
    for (const Error& omission : own->omissions) all.omissions.push_back(omission.In(node.Label()));
    if (!own->problems.empty()) continue;
    auto schema = node.DescribeTables(request, stop);
    if (!schema) return schema.error().In(node.Label());
    described.push_back({node.Label(), *std::move(schema)});
    for (Error& mismatch : FindMismatches(described, options))
      all.problems.push_back(std::move(mismatch));
  }
  return all;
}

void CheckMessages(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                   Findings& findings, const std::stop_token& stop) {
  Trial trial(spec, database, budgets);
  const auto check_shapes = [&]() -> Status {
    TM_ASSIGN(const SourceSchema schema, trial.Prepare(stop));
    findings.tables = DescribeOutflow(schema);
    TM_TRY(OpenEncoding(spec.options.encoder, {}, OutputsOf(schema.tables), stop));
    return {};
  };
  if (const Status fit = findings.problems.empty() ? check_shapes() : Status(); !fit)
    findings.problems.push_back(fit.error());
  if (const Status sink = trial.ReachSink(stop); !sink) findings.problems.push_back(sink.error());
}

Findings CheckFeed(const JobSpec& spec, SourceDatabase& database, Budgets& budgets,
                   const std::stop_token& stop) {
  const auto at_source = CheckSource(database, spec.statement.targets, spec.options, stop);
  Findings findings = at_source ? *at_source : Findings{{at_source.error()}};
  CheckMessages(spec, database, budgets, findings, stop);
  return findings;
}

}  // namespace tidemark
