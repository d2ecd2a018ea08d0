#include "spec/options.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "base/uri.h"
#include "spec/option_rules.h"
#include "spec/option_table.h"
#include "spec/redaction.h"
#include "spec/stages.h"

namespace tidemark {
namespace {

using namespace std::chrono_literals;

bool IsIn(std::span<const std::string_view> names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

Result<const OptionSpec*> FindSpec(std::string_view name) {
  std::vector<std::string_view> valid;
  for (const OptionSpec& spec : OptionTable()) {
    if (spec.name == name) return &spec;
    valid.push_back(spec.name);
  }
  if (IsIn(UnbuiltOptions(), name)) {
    return Error{fmt::format("this version of Tidemark does not have the option {}", name),
                 fmt::format("remove it; the nearest valid option is {}", Nearest(name, valid))};
  }
  return Error{fmt::format("unknown option {}", Abbreviate(name, 60)),
               fmt::format("did you mean {}?", Nearest(name, valid))};
}

Status Apply(const OptionSpec& spec, const OptionSetting& setting, Options& options) {
  std::string value = setting.value.value_or("");
  if (spec.value == OptionSpec::Value::kNone && setting.value) {
    return Error{fmt::format("the option {} takes no value", spec.name),
                 "write its name alone to turn it on, and leave it out otherwise"};
  }
  if (spec.value == OptionSpec::Value::kRequired && value.empty()) {
    return Error{fmt::format("the option {} needs a value", spec.name),
                 fmt::format("write {}='{}'", spec.name, spec.syntax)};
  }
  if (spec.lists_words() && !value.empty()) {
    value = Lowercase(value);
    const auto words = Split(spec.syntax, '|');
    if (!IsIn(words, value)) {
      return Error{fmt::format("{} cannot be '{}'; it takes {}", spec.name, Abbreviate(value, 40),
                               Join({words.begin(), words.end()}, ", ")),
                   fmt::format("did you mean {}?", Nearest(value, words))};
    }
  }
  if (const Status applied = spec.apply(spec, value, options); !applied) {
    return applied.error().In(spec.name);
  }
  return {};
}

// Refuses an option that is specific to other sinks or sources.
Status CheckIsTaken(const OptionSpec& spec, const FeedEnds& ends) {
  const std::string_view name = spec.name;
  if (!spec.only_for.empty() && !IsIn(Split(ends.sink.options, ' '), name)) {
    return Error{fmt::format("the option {} is for {} sinks only", name, spec.only_for),
                 "remove it, or change the sink"};
  }
  if (spec.only_from.empty() || IsIn(Split(ends.source.options, ' '), name)) return {};
  return Error{
      fmt::format("the option {} {}", name, spec.only_from),
      name == "mvcc_timestamp" ? "remove it; updated gives a change's commit time" : "remove it"};
}

Status CheckStartAndEnd(const Options& options, const OptionNames& given) {
  if (!options.source.slot.empty() && options.source.publication.empty()) {
    return Error{"slot needs publication, since a slot cannot use one that is newer than itself",
                 "name the publication that the slot was read with"};
  }
  if (options.source.cursor && !options.source.slot.empty()) return Conflict("cursor", "slot");
  if (options.source.on_gap == OnGap::kRescan && !options.source.slot.empty()) {
    return Error{"on_gap='rescan' replaces the feed's slot, and Tidemark drops only its own",
                 "remove on_gap; after a gap, create the feed again without slot"};
  }
  if (options.source.catch_up == CatchUp::kStream)
    TM_TRY(Exclude(given, {"catch_up_workers"}, "catch_up='stream'"));
  if (!options.source.is_scan_only()) return {};
  return Exclude(
      given,
      {"catch_up_workers", "end_time", "slot", "publication", "max_retained_wal", "on_truncate",
       "on_drop", "on_gap", "schema_change_events", "schema_change_policy"},
      "initial_scan='only'");
}

Status CheckLimits(const Options& options) {
  if (options.job.has_limits() && !options.source.slot.empty()) {
    return Error{"Tidemark drops only its own slots, so no limit could free one that is taken over",
                 "remove the limit, and set the server's max_slot_wal_keep_size"};
  }
  const Duration age = options.job.history_age_max;
  if (age == 0s || age >= std::max<Duration>(1s, 4 * options.feed.checkpoint_interval)) return {};
  return Error{"gc_protect_expires_after is so short that it would give up a healthy feed",
               "give at least 1s, and four times min_checkpoint_frequency"};
}

Status CheckDelivery(const Options& options) {
  if (!options.sink.is_transactional()) return {};
  if (options.job.reads_one_snapshot) {
    return Error{"with initial_scan='only', an interrupted scan starts over, and so repeats rows",
                 "remove delivery='exactly_once', or scan and stream up to an end_time"};
  }
  if (options.feed.checkpoint_interval <= 1min) return {};
  return Error{"with delivery='exactly_once', a Kafka transaction stays open until a checkpoint",
               "give a min_checkpoint_frequency of at most 1m"};
}

void FillDefaults(Options& options, const FeedEnds& ends, const OptionNames& given) {
  if ((options.source.cursor || !options.source.slot.empty()) && !given.contains("initial_scan")) {
    options.source.initial_scan = InitialScan::kNo;
  }
  if (!given.contains("min_checkpoint_frequency")) {
    options.feed.checkpoint_interval = ends.sink.checkpoint_interval;
    if (options.feed.resolved && *options.feed.resolved > 0s) {
      options.feed.checkpoint_interval =
          std::min(options.feed.checkpoint_interval, *options.feed.resolved);
    }
    if (options.job.history_age_max > 0s) {
      options.feed.checkpoint_interval =
          std::min(options.feed.checkpoint_interval, options.job.history_age_max / 10);
    }
  }
  options.feed.checkpoint_interval = std::max<Duration>(options.feed.checkpoint_interval, 10ms);
  options.feed.commit_interval = given.contains("min_checkpoint_frequency")
                                     ? options.feed.checkpoint_interval
                                     : std::min<Duration>(options.feed.checkpoint_interval, 100ms);
}

}  // namespace

Status CheckOption(const OptionSetting& setting) {
  if (IsIn(ClusterOnlyOptions(), setting.name)) return {};
  TM_ASSIGN(const OptionSpec* spec, FindSpec(setting.name));
  Options unused;
  return Apply(*spec, setting, unused);
}

Status CheckOptionName(std::string_view name) {
  if (!IsIn(ClusterOnlyOptions(), name)) TM_TRY(FindSpec(name));
  return {};
}

Result<Options> ResolveOptions(const std::vector<OptionSetting>& settings, const SinkTraits& sink,
                               const SourceTraits& source, QueryKind query) {
  const FeedEnds ends{sink, source, query};
  Options options;
  OptionNames given;
  for (const OptionSetting& setting : settings) {
    if (IsIn(ClusterOnlyOptions(), setting.name)) {
      LogWarning("the option {} steers a CockroachDB cluster and has no effect here", setting.name);
      continue;
    }
    TM_ASSIGN(const OptionSpec* spec, FindSpec(setting.name));
    const std::string name =
        setting.name.find("initial_scan") == std::string::npos ? setting.name : "initial_scan";
    if (!given.insert(name).second) {
      return Error{fmt::format("the option {} is given twice", name), "keep one of them"};
    }
    TM_TRY(CheckIsTaken(*spec, ends));
    TM_TRY(Apply(*spec, setting, options));
  }
  if (query != QueryKind::kNone && !given.contains("envelope"))
    options.encoder.envelope = Envelope::kBare;
  options.encoder.diff |= query == QueryKind::kWithPrevious;
  TM_TRY(CheckMessageOptions(options, ends, given));
  TM_TRY(CheckStartAndEnd(options, given));
  FillDefaults(options, ends, given);
  ImplyMessageOptions(options, ends, given);
  TellStages(options, ends);
  TM_TRY(CheckDelivery(options));
  TM_TRY(CheckLimits(options));
  return options;
}

Status CheckFamilies(const Targets& targets, const SinkTraits& sink, const SourceTraits& source) {
  if (!targets.has_family()) return {};
  if (!source.has_families) {
    return Error{"FAMILY works on the embedded store only",
                 "write a column list, as in FOR t (id, name)"};
  }
  return sink.takes_rows() ? Conflict("FAMILY", CopyNoun(sink)) : Status();
}

Status CheckNeedsNoState(const Options& options) {
  if (!options.source.slot.empty()) {
    return Error{"this feed keeps no state, so it would use up the slot's changes",
                 "take a slot over with tidemark run, or with a job that has INTO"};
  }
  if (!options.job.name.empty())
    return Error{"this feed keeps no state, so it is no job that a name could find", "remove name"};
  if (options.job.on_error == OnError::kPause) {
    return Error{"this feed keeps no state, so it cannot pause", "remove on_error"};
  }
  if (options.source.on_gap == OnGap::kRescan) {
    return Error{"this feed keeps no state, so it cannot go on after a gap", "remove on_gap"};
  }
  return {};
}

OptionSetting RedactOption(OptionSetting setting) {
  const auto spec = FindSpec(setting.name);
  if (!spec || !setting.value || (*spec)->secret == OptionSpec::Secret::kNone) return setting;
  const bool is_uri = (*spec)->secret == OptionSpec::Secret::kInUri && Uri::Parse(*setting.value);
  setting.value = is_uri ? RedactUri(*setting.value) : "redacted";
  return setting;
}

Variables VariablesIn(std::string_view option) {
  if (option == "dead_letter" || option == "confluent_schema_registry") return Variables::kInUri;
  if (option == "hash_key") return Variables::kInKey;
  return option == "webhook_auth_header" ? Variables::kInHeader : Variables::kNone;
}

Result<SourceOptions> SourceOptionsToDrop(const std::map<std::string, std::string>& fixed) {
  Options options;
  for (const char* name : {"initial_scan", "slot", "publication"}) {
    const auto found = fixed.find(name);
    if (found == fixed.end()) continue;
    TM_ASSIGN(const OptionSpec* spec, FindSpec(name));
    TM_TRY(Apply(*spec, {name, found->second}, options));
  }
  return options.source;
}

std::map<std::string, std::string> FixedOptions(const Options& options) {
  std::map<std::string, std::string> fixed;
  for (const OptionSpec& spec : OptionTable()) {
    if (spec.fixed == nullptr) continue;
    std::string value = spec.fixed(spec, options);
    if (value != spec.fixed(spec, Options{})) fixed.emplace(spec.name, std::move(value));
  }
  return fixed;
}

}  // namespace tidemark
