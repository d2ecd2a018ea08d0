#include "verify/audit.h"

#include <fmt/format.h>

#include "source/postgres/admin/commands.h"
#include "source/registry.h"

namespace tidemark::verify {
namespace {

Status CheckMessages(const JobSpec& spec, Duration wait_max) {
  const Options& options = spec.options;
  if (spec.sink.kind.read_messages == nullptr) {
    return Error{"verify reads files, S3, Kafka, mirrors and Iceberg tables",
                 "give the statement of such a feed"};
  }
  const EncoderOptions& encoder = options.encoder;
  if (encoder.envelope > Envelope::kDebezium || encoder.debezium.key_converter ||
      !encoder.key_column.empty() || options.source.partition_topics == true) {
    return Error{
        "verify needs each table's rows and deletes on its own topic, under their own keys",
        "give a feed without debezium_flat, outbox, key_column, key_format and partition_topics"};
  }
  if (!encoder.updated || encoder.envelope == Envelope::kRow) {
    return Error{"the feed's messages do not all have timestamps, so their order cannot be checked",
                 "verify needs the option updated, and an envelope other than row or key_only"};
  }
  if (options.source.splits_families || spec.statement.targets.has_family()) {
    return Error{"verify cannot put column families back together", "give a feed of whole rows"};
  }
  if (options.feed.resolved || wait_max == Duration::zero()) return {};
  return Error{"without the option resolved, nothing says when the feed has caught up",
               "if it has, and the tables are at rest, give --wait 0"};
}

Result<JobSpec> Specify(const Request& request, const pg::Connection& source) {
  if (request.spec != nullptr) return *request.spec;
  TM_ASSIGN(SinkChoice sink, ChooseSink(request.statement.sink_uri));
  TM_ASSIGN(JobSpec spec,
            JobSpec::Of(request.statement, std::move(sink),
                        source.is_tidemark() ? kStoreTraits : kPostgresTraits, JobKind::kServed));
  if (!spec.sink.takes_rows()) TM_TRY(CheckMessages(spec, request.wait_max));
  return spec;
}

Result<Summary> RunRounds(const Request& request, Listener listener, bool& started,
                          const std::stop_token& stop) {
  std::vector<pg::Connection> sources;
  for (const std::string& source : request.sources) {
    TM_TRY(pg::CheckSourceSyntax(source));
    TM_ASSIGN(auto opened, pg::Connection::Open(source, pg::Connection::Mode::kEither, stop));
    if (opened.is_tidemark() && request.sources.size() > 1)
      return Error{"a Tidemark server is no shard", "name the PostgreSQL databases themselves"};
    sources.push_back(std::move(opened));
  }
  TM_ASSIGN(const JobSpec spec, Specify(request, sources.front()));
  Report report(std::move(listener), request.wait_max != Duration::zero());
  const Subject subject{request, spec, sources, report, stop};
  const auto round = [&]() -> Status {
    TM_ASSIGN(const auto audit,
              spec.sink.takes_rows() ? OpenCopyAudit(subject) : OpenMessageAudit(subject));
    started = true;
    return audit->Run();
  };
  TM_TRY(round());
  if (report.BeginSecondRound()) TM_TRY(round());
  if (spec.sink.kind.read_tables != nullptr && sources.size() == 1 &&
      !sources.front().is_tidemark())
    TM_TRY(ReportDrift(subject));
  for (pg::Connection& source : sources) {
    if (source.is_tidemark()) continue;
    TM_ASSIGN(
        const pg::Omissions omitted,
        pg::FindOmissions(source, pg::Config::Of(spec.statement.targets, spec.options.source)));
    for (const Error& table : omitted.tables) report.Omission(table.cause);
    for (const Error& column : omitted.columns) report.summary().uncompared.insert(column.cause);
  }
  return report.summary();
}

}  // namespace

Error NotResolved(Timestamp resolved, Timestamp wanted) {
  return {fmt::format(
              "the feed {}, and has to reach {} for a comparison with its tables",
              resolved.is_zero() ? "has resolved nothing" : "stands at " + resolved.ToReadable(),
              wanted.ToReadable()),
          "see that it runs, or raise --wait; if it has ended and the tables are at rest, give "
          "--wait 0"};
}

Outcome Verify(const Request& request, Listener listener, const std::stop_token& stop) {
  Outcome outcome;
  outcome.summary = RunRounds(request, std::move(listener), outcome.started, stop);
  return outcome;
}

}  // namespace tidemark::verify
