#include "base/log.h"
#include "cli/commands.h"
#include "cli/feed_state.h"
#include "job/attempts.h"
#include "source/postgres/admin.h"

namespace tidemark::cli {
namespace {

Status DropSavedFeed(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(const auto state, FeedState::Open(arguments.state));
  TM_ASSIGN(const auto record, state->store().Load());
  if (!record) {
    return Error{fmt::format("there is no feed in {}", arguments.state),
                 "name its directory with --state, or its slot with --slot; a server's job ends "
                 "with CANCEL JOB"};
  }
  TM_TRY(DropAtSource(*MakePostgresOrigin(arguments.source), *record, true, stop));
  TM_TRY(state->store().Remove());
  SpillDirectory::InState(arguments.state);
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
