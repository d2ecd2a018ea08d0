#include "base/text.h"
#include "cli/foreground.h"

namespace tidemark::cli {
namespace {

Result<CreateChangefeed> FeedToTail(const Arguments& arguments) {
  TM_ASSIGN(CreateChangefeed feed, FeedFromFlags(arguments));
  bool names_scan = false;
  bool implies_updated = true;
  for (const OptionSetting& option : feed.options) {
    if (option.name == "slot") {
      return Error{"tail keeps no state, so it would use up the slot's changes",
                   "take a slot over with tidemark run"};
    }
    names_scan |= option.name.find("initial_scan") != std::string::npos;
    implies_updated &=
        option.name != "updated" && Lowercase(option.value.value_or("")) != "key_only";
  }
  if (!names_scan) feed.options.push_back({"initial_scan", "no"});
  if (implies_updated) feed.options.push_back({"updated"});
  return feed;
}

}  // namespace

ExitStatus Tail(const Arguments& arguments, const std::stop_token& stop) {
  const auto feed = FeedToTail(arguments);
  if (!feed) return Report(feed.error(), kExitRefused);
  return RunInForeground(arguments, *feed, false, stop);
}

}  // namespace tidemark::cli
