#include "cli/foreground.h"

#include <absl/strings/str_replace.h>
#include <unistd.h>

#include "base/log.h"
#include "base/text.h"
#include "cli/cutover.h"
#include "cli/feed_state.h"
#include "cli/progress_bar.h"
#include "job/watchdog.h"
#include "source/registry.h"
#include "web/probes.h"

namespace tidemark::cli {
namespace {

// Splits `list` at the commas that are outside quotes and outside JSON objects.
std::vector<std::string_view> SplitSettings(std::string_view list) {
  std::vector<std::string_view> settings;
  char quote = '\0';
  int depth = 0;
  size_t start = 0;
  for (size_t at = 0; at <= list.size(); ++at) {
    const char c = at < list.size() ? list[at] : ',';
    if (at == list.size() || (c == ',' && quote == '\0' && depth <= 0)) {
      if (at > start) settings.push_back(list.substr(start, at - start));
      start = at + 1;
    } else if (quote != '\0') {
      if (c == quote) quote = '\0';
    } else if (c == '\'' || c == '"') {
      quote = c;
    } else if (c == '{' || c == '}') {
      depth += c == '{' ? 1 : -1;
    }
  }
  return settings;
}

Result<std::unique_ptr<web::HttpServer>> ServeProbes(const std::string& address, const Job& job,
                                                     SourceDatabase& database,
                                                     const Budgets& budgets,
                                                     const std::stop_token& stop) {
  if (address.empty() || address == kNoHttp) return std::unique_ptr<web::HttpServer>();
  TM_ASSIGN(server::Listener listener, server::Listener::Bind(address, "--http"));
  TM_TRY(listener.Listen());
  LogInfo("metrics are at http://{}/metrics", listener.address());
  const web::Observed observed{budgets, [&job] { return std::vector{job.View()}; },
                               [&database] { return database.ViewAllCaptures(); }};
  const auto answer = [observed](const web::Request& request, const std::stop_token& /*stop*/) {
    return AnswerProbe(request, observed)
        .value_or(web::Refusal(404, {"tidemark run has only /metrics, /healthz and /readyz",
                                     "tidemark serve has the console and the API"}));
  };
  return std::make_unique<web::HttpServer>(std::move(listener), Reloaded<server::TlsContext>(),
                                           answer, stop);
}

Result<JobEnd> RunJob(const Arguments& arguments, const JobSpec& spec,
                      const std::stop_token& stop) {
  TM_ASSIGN(const Limits limits,
            Limits::Parse(arguments.max_memory, arguments.max_disk, arguments.max_log));
  std::unique_ptr<FeedState> directory;
  if (spec.is_durable()) {
    TM_ASSIGN(directory, FeedState::Open(arguments.state));
  }
  const std::unique_ptr<StateStore> no_state = MakeMemoryState();
  StateStore& state = directory ? directory->store() : *no_state;
  TM_ASSIGN(const std::optional<JobRecord> saved, state.Load());
  Budgets budgets(
      limits, directory ? SpillDirectory::InState(arguments.state) : SpillDirectory::Temporary());

  const auto opened = OpenSourceDatabase(
      {arguments.source, nullptr, budgets.captures(directory ? arguments.state : "", {})},
      arguments.shards);
  SourceDatabase& database = *opened;
  TM_ASSIGN(auto group,
            MakeLocalShards(directory ? directory->record_path() : "", database, budgets));
  TM_ASSIGN(const auto job, Job::Open(spec, saved, state, database, budgets, std::move(group)));

  TM_TRY(job->KeepHistory(0));
  TM_ASSIGN(const auto http, ServeProbes(arguments.http, *job, database, budgets, stop));
  // Rows that go to the same terminal would run over the bar.
  const bool shows_bar =
      isatty(STDERR_FILENO) != 0 && (spec.statement.sink_uri || isatty(STDOUT_FILENO) == 0);
  const std::jthread bar = shows_bar ? ShowProgressBar(*job) : std::jthread();
  std::optional<CutoverDesk> desk;
  if (directory && spec.sink.kind.read_tables != nullptr)
    desk.emplace(arguments.state, arguments.source, *job);
  return RunAlone(job, database, nullptr, stop, http != nullptr);
}

}  // namespace

Result<JobSpec> SpecOf(const CreateChangefeed& feed, const SourceTraits& source, bool durable) {
  const auto fill = [](const CreateChangefeed& written) { return FillIn(written); };
  const auto specify = [source, durable](const CreateChangefeed& written) {
    return SpecOf(written, source, durable);
  };
  TM_ASSIGN(FilledFeed filled, fill(feed));
  TM_ASSIGN(SinkChoice sink, ChooseSink(filled.statement.sink_uri));
  TM_ASSIGN(JobSpec spec, JobSpec::Of(filled.statement, std::move(sink), source,
                                      durable ? JobKind::kForeground : JobKind::kTransient));
  spec.SetOrigin(feed, {std::move(filled), fill, specify});
  return spec;
}

ExitStatus Conclude(const JobEnd& end, const Options& options, bool durable) {
  if (end.status) return kExitOk;
  const Error& error = end.status.error();
  // A reader such as head(1) closes the pipe once it has enough, which is no failure.
  if (error.kind == ErrorKind::kReaderGone && !durable) return kExitOk;
  if (!error.stopped()) return Report(error, end.started ? kExitFailed : kExitRefused);
  if (options.source.is_bounded()) {
    const bool is_broken = options.job.can_leave_partial_scan && durable && end.started;
    return Report({"the feed was interrupted before its end",
                   is_broken ? "remove what it has sent, run tidemark drop, and then run it again"
                             : "run the same command again"},
                  kExitFailed);
  }
  if (durable && end.started) {
    LogInfo("stopped; the slot keeps the server's log until you resume, or run tidemark drop");
  }
  return kExitOk;
}

Result<CreateChangefeed> FeedFromFlags(const Arguments& arguments) {
  CreateChangefeed feed;
  if (!arguments.targets.empty()) {
    TM_ASSIGN(feed.targets, ParseTargets(Join(arguments.targets, " ")));
  }
  for (const std::string_view list : arguments.with) {
    for (const std::string_view setting : SplitSettings(list)) {
      const size_t equals = setting.find('=');
      OptionSetting& option = feed.options.emplace_back();
      option.name = Lowercase(OneLine(setting.substr(0, equals)));
      if (equals == std::string_view::npos) continue;
      std::string_view value = Trim(setting.substr(equals + 1));
      const bool is_quoted =
          value.size() >= 2 && value.ends_with('\'') && ConsumePrefix(value, "'");
      option.value = is_quoted ? absl::StrReplaceAll(std::string(value.substr(0, value.size() - 1)),
                                                     {{"''", "'"}})
                               : std::string(value);
    }
  }
  return feed;
}

ExitStatus RunInForeground(const Arguments& arguments, const CreateChangefeed& feed, bool durable,
                           const std::stop_token& stop) {
  const auto spec = SpecOf(feed, OpenSourceDatabase({arguments.source})->traits(), durable);
  if (!spec) return Report(spec.error(), kExitRefused);
  if (spec->options.job.metrics_label != JobOptions().metrics_label && arguments.http.empty())
    LogWarning("metrics_label has no effect without tidemark run --http");
  if (!spec->options.job.name.empty() && arguments.http.empty())
    LogWarning("name has no effect without tidemark run --http");
  const Result<JobEnd> end = RunJob(arguments, *spec, stop);
  return end ? Conclude(*end, spec->options, durable) : Report(end.error(), kExitRefused);
}

}  // namespace tidemark::cli
