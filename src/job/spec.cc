#include "job/spec.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"

namespace tidemark {
namespace {

std::string Describe(const std::vector<TableName>& targets) {
  std::vector<std::string> names;
  names.reserve(targets.size());
  for (const TableName& target : targets) names.push_back(target.ToString());
  std::ranges::sort(names);
  return Join(names, ", ");
}

std::string Describe(const std::map<std::string, std::string>& options) {
  std::vector<std::string> settings;
  settings.reserve(options.size());
  for (const auto& [name, value] : options) settings.push_back(fmt::format("{}={}", name, value));
  return "(" + Join(settings, ", ") + ")";
}

}  // namespace

Result<JobSpec> JobSpec::Of(CreateChangefeed statement, SinkChoice sink, SourceClass source,
                            JobKind kind) {
  TM_ASSIGN(Options options, ResolveOptions(statement.options, sink.sink_class, source));
  if (kind == JobKind::kTransient && !options.slot.empty()) {
    return Error{"this feed keeps no state, so it would use up the slot's changes",
                 "take a slot over with tidemark run, or with a job that has INTO"};
  }
  if (kind == JobKind::kTransient && options.on_error == OnError::kPause) {
    return Error{"this feed keeps no state, so it cannot pause", "remove on_error"};
  }
  if (kind == JobKind::kForeground && options.on_error == OnError::kPause) {
    LogInfo("with tidemark run, a paused feed exits like a failed one; the command resumes both");
  }
  return JobSpec{std::move(statement), std::move(sink), std::move(options), kind};
}

Status JobSpec::Claim(JobRecord& record) const {
  const auto fixed = FixedOptions(options);
  if (record.targets.empty()) {
    record.fixed_options = fixed;
    if (kind == JobKind::kServed) record.statement = statement.ToString();
  }
  if (!IsUtf8(record.statement)) return Error{"the statement is not valid UTF-8", "correct it"};
  TM_TRY(tidemark::Claim("list of tables", record.targets, Describe(statement.targets)));
  std::string saved = Describe(record.fixed_options);
  return tidemark::Claim("list of fixed options", saved, Describe(fixed));
}

Status Claim(std::string_view what, std::string& saved, const std::string& given) {
  if (!IsUtf8(given)) {
    return Error{fmt::format("the feed's {} is not valid UTF-8", what), "correct it"};
  }
  if (saved.empty()) saved = given;
  if (saved == given) return {};
  return Error{
      fmt::format("the state belongs to another feed: its {} is {}, not {}", what, saved, given),
      "go back to the one that it was created with; or give this feed its own --state, or end "
      "the old one with tidemark drop or CANCEL JOB"};
}

}  // namespace tidemark
