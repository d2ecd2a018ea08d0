#include "base/log.h"
#include "cli/commands.h"
#include "job/job.h"
#include "source/postgres/admin.h"
#include "source/postgres/postgres_source.h"

namespace tidemark::cli {
namespace {

Status DropSavedFeed(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(const auto state, OpenStateDirectory(arguments.state));
  TM_ASSIGN(const auto record, state->Load());
  if (!record) {
    return Error{fmt::format("there is no feed in {}", arguments.state),
                 "name its directory with --state, or its slot with --slot"};
  }
  std::vector<OptionSetting> settings;
  for (const char* name : {"initial_scan", "slot", "publication"}) {
    const auto found = record->fixed_options.find(name);
    if (found != record->fixed_options.end()) settings.push_back({name, found->second});
  }
  TM_ASSIGN(const Options options, ResolveOptions(settings, SinkClass::kNull));
  ScanProgress unused;
  const auto make_source = [&](const JobRecord& saved, bool /*first*/) {
    return pg::MakeSource(
        {.source = arguments.source, .feed_id = saved.feed_id, .options = options}, unused);
  };
  TM_TRY(DropJob(*record, make_source, *state, stop));
  LogInfo("dropped feed {}", record->feed_id);
  return {};
}

Status DropWhatIsNamed(const Arguments& arguments, const std::stop_token& stop) {
  if (!arguments.orphans && arguments.slot.empty()) return DropSavedFeed(arguments, stop);
  if (!arguments.slot.empty()) TM_TRY(pg::DropBySlotName(arguments.source, arguments.slot, stop));
  if (!arguments.orphans) return {};
  TM_ASSIGN(const auto dropped, pg::DropOrphans(arguments.source, stop));
  for (const std::string& name : dropped) LogInfo("dropped the publication {}", name);
  if (dropped.empty()) LogInfo("found no orphans that this role owns");
  return {};
}

}  // namespace

ExitStatus Drop(const Arguments& arguments, const std::stop_token& stop) {
  const Status dropped = DropWhatIsNamed(arguments, stop);
  return dropped ? kExitOk : Report(dropped.error(), kExitRefused);
}

}  // namespace tidemark::cli
