#include "base/log.h"
#include "cli/commands.h"
#include "cli/feed_state.h"
#include "job/shard/group.h"
#include "source/postgres/admin/commands.h"
#include "source/registry.h"

namespace tidemark::cli {
namespace {

Status DropSavedFeed(const Arguments& arguments, const std::stop_token& stop) {
  TM_ASSIGN(const auto state, FeedState::Open(arguments.state));
  TM_ASSIGN(auto record, ReadIdentityFile(state->record_path()));
  if (!record) {
    TM_ASSIGN(record, state->store().Load());
  }
  if (!record) {
    return Error{fmt::format("there is no feed in {}", arguments.state),
                 "name its directory with --state, or its slot with --slot; a server's job ends "
                 "with CANCEL JOB"};
  }
  // Constructing the budgets clears the files that the feed had spilled.
  Budgets budgets({}, SpillDirectory::InState(arguments.state));
  const auto database = OpenSourceDatabase(
      {arguments.source, nullptr, budgets.captures(arguments.state, {})}, arguments.shards);
  TM_TRY(CheckShardCount(*record, *database));
  TM_ASSIGN(const auto group, MakeLocalShards(state->record_path(), *database, budgets));
  TM_TRY(DropAtShards(*database, *record, group.get(), true, false, stop));
  budgets.directory().RemoveCaches(record->feed_id);
  TM_TRY(group->Remove());
  TM_TRY(state->store().Remove());
  LogInfo("dropped feed {}", record->feed_id);
  return {};
}

// Drops each shard's slot, whose name follows from the first shard's. A failure at one shard does
// not stop the drops at the others. Returns the first error.
Status DropSlots(const Arguments& arguments, const std::stop_token& stop) {
  Status first;
  for (uint32_t shard = 0; const std::string& source : arguments.sources()) {
    const Status dropped = pg::DropBySlotName(source, ShardId(arguments.slot, shard++), stop);
    if (first) first = dropped;
  }
  return first;
}

Status DropWhatIsNamed(const Arguments& arguments, const std::stop_token& stop) {
  if (!arguments.orphans && arguments.slot.empty()) return DropSavedFeed(arguments, stop);
  if (!arguments.slot.empty()) TM_TRY(DropSlots(arguments, stop));
  if (!arguments.orphans) return {};
  bool has_found = false;
  for (const std::string& source : arguments.sources()) {
    TM_ASSIGN(const auto dropped, pg::DropOrphans(source, stop));
    for (const std::string& name : dropped) LogInfo("dropped the publication {}", name);
    has_found |= !dropped.empty();
  }
  if (!has_found) LogInfo("found no orphans that this role owns");
  return {};
}

}  // namespace

ExitStatus Drop(const Arguments& arguments, const std::stop_token& stop) {
  const Status dropped = DropWhatIsNamed(arguments, stop);
  return dropped ? kExitOk : Report(dropped.error(), kExitRefused);
}

}  // namespace tidemark::cli
