#include "cli/foreground.h"

#include <unistd.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "cli/progress_bar.h"
#include "source/postgres/postgres_source.h"

namespace tidemark::cli {
namespace {

using namespace std::chrono_literals;

constexpr Duration kHeartbeatIntervalMax = 10s;

Result<JobSpec> Specify(const Arguments& arguments, const CreateChangefeed& feed, bool durable,
                        ScanProgress& scan_progress) {
  TM_ASSIGN(SinkChoice sink, ChooseSink(feed.sink_uri));
  TM_ASSIGN(const Options options, ResolveOptions(feed.options, sink.sink_class));
  TM_ASSIGN(const MemoryPlan memory, MemoryPlan::Parse(arguments.max_memory));
  const pg::Config shared{
      .source = arguments.source,
      .temporary = !durable,
      .targets = feed.targets,
      .options = options,
      .transaction_bytes_max = memory.transaction_bytes,
      .heartbeat_interval = durable || options.resolved
                                ? std::min(options.checkpoint_interval, kHeartbeatIntervalMax)
                                : kHeartbeatIntervalMax};
  const auto make_source = [shared, &scan_progress](const JobRecord& record, bool first) {
    pg::Config config = shared;
    config.feed_id = record.feed_id;
    config.logs_warnings = first;
    return pg::MakeSource(std::move(config), scan_progress);
  };
  return JobSpec{feed.targets, options, std::move(sink), make_source, memory, durable};
}

}  // namespace

ExitStatus Conclude(const JobEnd& end, const Options& options, bool durable) {
  if (end.status) return kExitOk;
  const Error& error = end.status.error();
  if (error.kind == ErrorKind::kReaderGone && !durable) return kExitOk;  // As under head(1).
  if (!error.stopped()) return Report(error, end.started ? kExitFailed : kExitRefused);
  if (options.end_time || options.initial_scan == InitialScan::kOnly) {
    return Report({"the feed was interrupted before its end", "run the same command again"},
                  kExitFailed);
  }
  if (durable && end.started) {
    LogInfo("stopped; the slot keeps the server's log until you resume, or run tidemark drop");
  }
  return kExitOk;
}

Result<CreateChangefeed> FeedFromFlags(const Arguments& arguments) {
  CreateChangefeed feed;
  for (const std::string& target : arguments.targets) {
    TM_ASSIGN(const auto names, ParseTableNames(target));
    feed.targets.insert(feed.targets.end(), names.begin(), names.end());
  }
  for (const std::string_view list : arguments.with) {
    for (const std::string_view setting : Split(list, ',')) {
      const size_t equals = setting.find('=');
      OptionSetting& option = feed.options.emplace_back();
      option.name = Lowercase(OneLine(setting.substr(0, equals)));
      if (equals == std::string_view::npos) continue;
      std::string_view value = setting.substr(equals + 1);
      if (value.size() >= 2 && value.ends_with('\'') && ConsumePrefix(value, "'")) {
        value.remove_suffix(1);
      }
      option.value = value;
    }
  }
  return feed;
}

ExitStatus RunInForeground(const Arguments& arguments, const CreateChangefeed& feed, bool durable,
                           const std::stop_token& stop) {
  ScanProgress scan_progress;
  const auto spec = Specify(arguments, feed, durable, scan_progress);
  if (!spec) return Report(spec.error(), kExitRefused);
  const auto state = durable ? OpenStateDirectory(arguments.state) : MakeMemoryState();
  if (!state) return Report(state.error(), kExitRefused);

  // Rows that go to the same terminal would run over the bar.
  const bool shows_bar =
      isatty(STDERR_FILENO) != 0 && (feed.sink_uri || isatty(STDOUT_FILENO) == 0);
  std::jthread bar = shows_bar ? ShowProgressBar(scan_progress) : std::jthread();
  const JobEnd end = RunJob(*spec, **state, stop);
  bar = {};
  return Conclude(end, spec->options, durable);
}

}  // namespace tidemark::cli
