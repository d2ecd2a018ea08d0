#include "job/spec.h"

#include <fmt/format.h>

#include "base/checksum.h"
#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "base/variables.h"
#include "encode/encoder.h"
#include "spec/rule_checks.h"

namespace tidemark {
namespace {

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
  if (!sink->traits().keeps_output || sink->takes_rows()) {
    return Error{"dead_letter needs a sink that keeps messages",
                 "use files, S3, Kafka, a webhook, or postgres:// with mode=log"};
  }
  return std::optional(*std::move(sink));
}

}  // namespace

Result<JobSpec> JobSpec::Of(CreateChangefeed statement, SinkChoice sink, const SourceTraits& source,
                            JobKind kind) {
  TM_ASSIGN(Options options,
            ResolveOptions(statement.options, sink.traits(), source, statement.query_kind));
  TM_TRY(CheckFamilies(statement.targets, sink.traits(), source));
  TM_TRY(ResolveRules(statement, sink.traits(), options));
  if (kind == JobKind::kTransient) TM_TRY(CheckNeedsNoState(options));
  if (kind == JobKind::kForeground && options.job.on_error == OnError::kPause) {
    LogInfo("with tidemark run, a paused feed exits like a failed one; the command resumes both");
  }
  if (!IsUtf8(sink.address().topic_prefix))
    return Error{"topic_prefix is not valid UTF-8", "write a percent sign in it as %25"};
  if (std::string prefix = sink.address().topic_prefix;
      !prefix.empty() && options.encoder.is_debezium()) {
    // Debezium puts a dot after its prefix.
    if (prefix.ends_with('.')) prefix.pop_back();
    sink.uri.parameters["topic_prefix"] = prefix + '.';
    if (options.feed.routes_all_rows) sink.uri.parameters.erase("topic_prefix");
    options.SetDebeziumName(std::move(prefix));
  }
  TM_ASSIGN(auto dead_letters, ChooseDeadLetters(options.job.dead_letter));
  options.source.needs.key_form = [encoder = options.encoder](const TableVersion& table) {
    return KeyFormOf(table, encoder);
  };
  JobSpec spec{std::move(statement),    std::move(sink),      source, options, kind,
               std::move(dead_letters), FixedOptions(options)};
  spec.CompleteMessages();
  return spec;
}

void JobSpec::SetOrigin(CreateChangefeed written, Origin from) {
  statement = std::move(written);
  statement.connections = from.filled.statement.connections;
  if (!from.filled.status) {
    sink.open = [error = from.filled.status.error()](auto&&...) -> Result<std::unique_ptr<Sink>> {
      return error;
    };
  }
  if (NamesWhatChanges(statement)) origin = std::move(from);
}

void JobSpec::CompleteMessages() {
  EncoderOptions& encoder = options.encoder;
  // Only timestamps tell a consumer which of two messages is the later.
  if (!sink.traits().keeps_order && encoder.format != Format::kCsv) {
    encoder.updated = true;
    encoder.enriched_source |= encoder.envelope == Envelope::kEnriched;
  }
  const Targets& targets = statement.targets;
  if (sink.address().has_one_topic &&
      (targets.items.size() > 1 || targets.has_pattern() || options.source.splits_families)) {
    encoder.topic_in_header = true;
    encoder.topic_in_value |= encoder.format == Format::kJson &&
                              encoder.envelope != Envelope::kKeyOnly && !encoder.is_debezium();
  }
}

bool JobSpec::SharesOutputWith(const JobSpec& other) const {
  const std::string place = sink.address().exclusive_place;
  return !place.empty() && place == other.sink.address().exclusive_place;
}

JobSpec JobSpec::OnShard(uint32_t shard) const {
  JobSpec spec = *this;
  spec.options.SetShard(shard);
  return spec;
}

Status JobSpec::Claim(JobRecord& record) const {
  if (record.targets.empty()) {
    record.fixed_options = fixed_options;
    if (kind == JobKind::kServed) record.statement = statement.ToString();
  }
  if (!IsUtf8(record.statement)) return Error{"the statement is not valid UTF-8", "correct it"};
  TM_TRY(tidemark::Claim(statement.query.empty() ? "list of tables" : "query", record.targets,
                         statement.Selection()));
  std::string saved = Describe(record.fixed_options);
  return tidemark::Claim("list of fixed options", saved, Describe(fixed_options));
}

// A destination is saved only as a checksum if a variable has filled it in, or if it may be a
// secret, as a webhook's path may. Either form matches, since a feed may start or stop using
// variables.
Status JobSpec::ClaimSink(std::string& saved, const std::string& destination) const {
  const auto sum_of = [](const std::string& text) {
    return fmt::format("the one with the checksum {:08x}", Crc32(text));
  };
  // A token in a webhook's path may rotate, if a file or an external connection has it.
  const std::string host = destination.substr(0, destination.find('/', destination.find("//") + 2));
  const bool has_token = sink.traits().has_secret_address;
  if (saved == destination || saved == sum_of(destination) || (has_token && saved == sum_of(host)))
    saved.clear();
  if (saved.starts_with("the webhook ")) saved = sum_of(saved);
  const std::string uri = statement.sink_uri.value_or("");
  if (has_token && (NamesFile(uri) || NamesConnection(uri)))
    return tidemark::Claim("sink", saved, sum_of(host));
  const bool is_secret = has_token || HasVariables(uri) || NamesConnection(uri);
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
