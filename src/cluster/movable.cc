#include "cluster/movable.h"

#include <algorithm>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::cluster {
namespace {

Status CheckShared(const SinkChoice& sink) {
  if (!sink.address().is_on_one_machine) return {};
  return SqlError(
      sqlstate::kUnsupported,
      "a directory belongs to one machine, and the feed may run on any worker",
      "write to S3; or, if every worker mounts that directory, add ?shared=true to its URI");
}

}  // namespace

void StampRepeats(CreateChangefeed& feed, const SinkTraits& sink) {
  const auto value_of = [&](std::string_view name) -> std::optional<std::string> {
    const auto found = std::ranges::find(feed.options, name, &OptionSetting::name);
    return found == feed.options.end() ? std::nullopt
                                       : std::optional(Lowercase(found->value.value_or("")));
  };
  // CSV is only for a scan, and has no place for a timestamp.
  if (sink.can_be_fenced || value_of("updated") || value_of("format") == "csv") return;
  if (value_of("envelope") == "enriched" && !value_of("enriched_properties")) {
    feed.options.push_back({"enriched_properties", "source"});
  }
  feed.options.push_back({"updated"});
}

Status CheckKeepsStamps(const AlterChangefeed& alteration, const JobSpec& current) {
  const auto removes = [](const AlterChangefeed::Setting& setting) {
    return setting.unsets && setting.option.name == "updated";
  };
  if (current.sink.traits().can_be_fenced || std::ranges::none_of(alteration.settings, removes))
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
  spec.options.SetLeased();
  return {};
}

}  // namespace tidemark::cluster
