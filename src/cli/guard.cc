#include "source/postgres/admin/guard.h"

#include "base/log.h"
#include "cli/commands.h"
#include "pg/address.h"

namespace tidemark::cli {
namespace {

Status GuardDatabase(const std::string& source, bool removes, const std::stop_token& stop) {
  if (!removes) {
    TM_TRY(pg::InstallGuard(source, stop));
    LogInfo("installed the guard in {}", pg::LabelOfSource(source));
    return {};
  }
  TM_ASSIGN(const bool existed, pg::RemoveGuard(source, stop));
  LogInfo("{} {}", existed ? "removed the guard from" : "there is no guard in",
          pg::LabelOfSource(source));
  return {};
}

}  // namespace

ExitStatus Guard(const Arguments& arguments, const std::stop_token& stop) {
  for (const std::string& source : arguments.sources()) {
    const Status done = GuardDatabase(source, arguments.remove, stop);
    if (!done) return Report(done.error(), kExitRefused);
  }
  return kExitOk;
}

}  // namespace tidemark::cli
