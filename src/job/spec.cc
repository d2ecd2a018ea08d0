#include "job/spec.h"

#include <fmt/format.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "encode/encoder.h"
#include "job/variables.h"

namespace tidemark {
namespace {

std::string Describe(const CreateChangefeed& statement) {
  return statement.query.empty() ? statement.targets.ToSortedString() : OneLine(statement.query);
}

std::string Describe(const std::map<std::string, std::string>& options) {
  std::vector<std::string> settings;
  settings.reserve(options.size());
  for (const auto& [name, value] : options) settings.push_back(fmt::format("{}={}", name, value));
  return "(" + Join(settings, ", ") + ")";
}

Result<std::optional<SinkChoice>> ChooseDeadLetters(const std::string& uri) {
  if (uri.empty()) return std::optional<SinkChoice>();
  auto sink = ChooseSink(uri);
  if (!sink) return sink.error().In("dead_letter");
  if (sink->sink_class == SinkClass::kNull || sink->sink_class == SinkClass::kMirror) {
    return Error{"dead_letter needs a sink that keeps messages",
                 "use files, S3, Kafka, a webhook, or postgres:// with mode=log"};
  }
  return std::optional(*std::move(sink));
}

}  // namespace

Result<JobSpec> JobSpec::Of(CreateChangefeed statement, SinkChoice sink, SourceClass source,
                            JobKind kind) {
  TM_ASSIGN(Options options,
            ResolveOptions(statement.options, sink.sink_class, source, statement.query_kind));
  TM_TRY(CheckFamilies(statement.targets, options));
  if (kind == JobKind::kTransient && !options.slot.empty()) {
    return Error{"this feed keeps no state, so it would use up the slot's changes",
                 "take a slot over with tidemark run, or with a job that has INTO"};
  }
  if (kind == JobKind::kTransient && options.on_error == OnError::kPause) {
    return Error{"this feed keeps no state, so it cannot pause", "remove on_error"};
  }
  if (kind == JobKind::kTransient && options.on_gap == OnGap::kRescan) {
    return Error{"this feed keeps no state, so it cannot go on after a gap", "remove on_gap"};
  }
  if (kind == JobKind::kForeground && options.on_error == OnError::kPause) {
    LogInfo("with tidemark run, a paused feed exits like a failed one; the command resumes both");
  }
  // Debezium puts a dot after its prefix.
  if (const auto prefix = sink.uri.parameters.find("topic_prefix");
      options.envelope == Envelope::kDebezium && sink.sink_class != SinkClass::kWebhook &&
      prefix != sink.uri.parameters.end() && !prefix->second.empty()) {
    if (!prefix->second.ends_with('.')) prefix->second += '.';
    options.debezium_name = prefix->second.substr(0, prefix->second.size() - 1);
  }
  TM_ASSIGN(auto dead_letters, ChooseDeadLetters(options.dead_letter));
  options.key_form = KeyFormOf;
  JobSpec spec{std::move(statement),    std::move(sink),      options, kind,
               std::move(dead_letters), FixedOptions(options)};
  spec.CompleteMessages();
  return spec;
}

void JobSpec::CompleteMessages() {
  // A request that has timed out may still arrive, after later ones.
  if (options.sink == SinkClass::kWebhook && options.format != Format::kCsv) {
    options.updated = true;
    options.enriched_source |= options.envelope == Envelope::kEnriched;
  }
  const Targets& targets = statement.targets;
  if (options.sink == SinkClass::kKafka && !sink.uri.Find("topic_name").value_or("").empty() &&
      (targets.items.size() > 1 || targets.has_pattern() || options.splits_families)) {
    options.topic_in_header = true;
    options.topic_in_value |= options.format == Format::kJson &&
                              options.envelope != Envelope::kKeyOnly &&
                              options.envelope != Envelope::kDebezium;
  }
}

bool JobSpec::SharesDirectoryWith(const JobSpec& other) const {
  const auto place = [](const Uri& uri) {
    return std::tuple(uri.scheme, uri.scheme.ends_with("s3") ? uri.authority : "",
                      std::filesystem::path(uri.path + "/").lexically_normal(),
                      uri.Find("AWS_ENDPOINT"));
  };
  return options.sink == SinkClass::kStorage && place(sink.uri) == place(other.sink.uri);
}

JobSpec JobSpec::OnShard(uint32_t shard) const {
  JobSpec spec = *this;
  spec.options.is_sharded = true;
  spec.options.shard = shard;
  return spec;
}

Status JobSpec::Claim(JobRecord& record) const {
  if (record.targets.empty()) {
    record.fixed_options = fixed_options;
    if (kind == JobKind::kServed) record.statement = statement.ToString();
  }
  if (!IsUtf8(record.statement)) return Error{"the statement is not valid UTF-8", "correct it"};
  TM_TRY(tidemark::Claim(statement.query.empty() ? "list of tables" : "query", record.targets,
                         Describe(statement)));
  std::string saved = Describe(record.fixed_options);
  return tidemark::Claim("list of fixed options", saved, Describe(fixed_options));
}

// What a variable has filled in is saved only as a checksum, and so is a webhook, whose path may be
// its secret. A feed may take up variables, or give them up.
Status JobSpec::ClaimSink(std::string& saved, const std::string& destination) const {
  const auto sum_of = [](const std::string& text) {
    return fmt::format("the one with the checksum {:08x}", Crc32(text));
  };
  if (saved == destination || saved == sum_of(destination)) saved.clear();
  if (saved.starts_with("the webhook ")) saved = sum_of(saved);
  const bool is_secret =
      options.sink == SinkClass::kWebhook || HasVariables(statement.sink_uri.value_or(""));
  return tidemark::Claim("sink", saved, is_secret ? sum_of(destination) : destination);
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
