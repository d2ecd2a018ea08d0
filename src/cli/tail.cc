#include "base/text.h"
#include "cli/foreground.h"
#include "cli/tail_server.h"

namespace tidemark::cli {
namespace {

// Builds the feed from the flags. Mistakes in them are found here, before any wait for the server.
Result<CreateChangefeed> FeedToTail(const Arguments& arguments) {
  TM_TRY(Limits::Parse(arguments.max_memory, arguments.max_disk, arguments.max_log));
  TM_ASSIGN(CreateChangefeed feed, FeedFromFlags(arguments));
  bool names_scan = false;
  bool implies_updated = true;
  for (const OptionSetting& option : feed.options) {
    if (option.name == "slot") {
      return Error{"tail keeps no state, so it would use up the slot's changes",
                   "take a slot over with tidemark run"};
    }
    TM_TRY(CheckOption(option));
    names_scan |= option.name.find("initial_scan") != std::string::npos;
    const std::string word = Lowercase(option.value.value_or(""));
    // Do not imply `updated` for key_only, outbox and csv, which have no place for it, or for
    // enriched and debezium, which have times of their own.
    const bool takes_no_updated = (option.name == "envelope" || option.name == "format") &&
                                  (word == "key_only" || word == "outbox" || word == "csv" ||
                                   word == "enriched" || word == "debezium");
    implies_updated &= option.name != "updated" && !takes_no_updated;
  }
  if (!names_scan) feed.options.push_back({"initial_scan", "no"});
  if (implies_updated) feed.options.push_back({"updated"});
  return feed;
}

Result<pg::Connection> Connect(const std::string& source, const std::stop_token& stop) {
  TM_TRY(pg::CheckSourceSyntax(source));
  return pg::Connection::Open(source, pg::Connection::Mode::kEither, stop);
}

}  // namespace

ExitStatus Tail(const Arguments& arguments, const std::stop_token& stop) {
  const auto feed = FeedToTail(arguments);
  if (!feed) return Report(feed.error(), kExitRefused);
  auto server = Connect(arguments.source, stop);
  if (!server) return Conclude({server.error()}, {}, false);
  if (server->is_tidemark() && !arguments.shards.empty()) {
    return Report({"SOURCE is a Tidemark server, which knows its own shards", "remove --shard"},
                  kExitRefused);
  }
  if (server->is_tidemark()) return TailServer(*server, *feed, stop);
  server = Stopped();  // A feed from PostgreSQL makes its own connections.
  return RunInForeground(arguments, *feed, false, stop);
}

}  // namespace tidemark::cli
