#include "job/cluster/movable.h"

#include <algorithm>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::cluster {
namespace {

bool IsUnfenced(SinkClass sink) {
  return sink == SinkClass::kStorage || sink == SinkClass::kWebhook;
}

Status CheckShared(const SinkChoice& sink) {
  if (sink.sink_class != SinkClass::kStorage || sink.uri.scheme.ends_with("s3")) return {};
  TM_ASSIGN(const bool is_shared, sink.uri.Flag("shared", false));
  if (is_shared) return {};
  return SqlError(
      sqlstate::kUnsupported,
      "a directory belongs to one machine, and the feed may run on any worker",
      "write to S3; or, if every worker mounts that directory, add ?shared=true to its URI");
}

}  // namespace

void StampRepeats(CreateChangefeed& feed, SinkClass sink) {
  const auto value_of = [&](std::string_view name) -> std::optional<std::string> {
    const auto found = std::ranges::find(feed.options, name, &OptionSetting::name);
    return found == feed.options.end() ? std::nullopt
                                       : std::optional(Lowercase(found->value.value_or("")));
  };
  // CSV is only for a scan, and has no place for it.
  if (!IsUnfenced(sink) || value_of("updated") || value_of("format") == "csv") return;
  if (value_of("envelope") == "enriched" && !value_of("enriched_properties")) {
    feed.options.push_back({"enriched_properties", "source"});
  }
  feed.options.push_back({"updated"});
}

Status CheckKeepsStamps(const AlterChangefeed& alteration, const JobSpec& current) {
  const auto removes = [](const AlterChangefeed::Setting& setting) {
    return setting.unsets && setting.option.name == "updated";
  };
  if (!IsUnfenced(current.sink.sink_class) || std::ranges::none_of(alteration.settings, removes))
    return {};
  return SqlError(
      sqlstate::kUnsupported,
      "in a cluster, files and webhooks can get late repeats, which only updated tells apart",
      "keep that option");
}

Status MakeMovable(JobSpec& spec) {
  TM_TRY(CheckShared(spec.sink));
  if (spec.dead_letters) {
    if (const Status shared = CheckShared(*spec.dead_letters); !shared)
      return shared.error().In("dead_letter");
  }
  spec.options.is_leased = true;
  return {};
}

}  // namespace tidemark::cluster
