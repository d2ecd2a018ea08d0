#pragma once

#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "source/postgres/access.h"
#include "source/source.h"
#include "source/table_status.h"
#include "source/transaction.h"
#include "spec/source_options.h"
#include "spec/targets.h"

namespace tidemark::pg {

// The settings of one feed's PostgreSQL source.
struct Config : Access {
  std::string feed_id;  // Saved before the feed creates anything.
  int64_t job_id = 0;
  bool is_durable = true;
  // The feed's capture outlasts it, and has its log in the state directory. Any other feed has a
  // capture for each attempt, which confirms only what is delivered.
  bool has_lasting_capture = false;
  bool joins_capture = false;  // The feed is new, and its capture exists already.
  // Whether to log warnings about the server and the tables. A retry need not repeat them.
  bool logs_warnings = true;
  Targets targets;
  SourceOptions options;
  TransactionSpace transaction_space;
  SpillSpace scan_space;
  ListRescans rescans;
  std::shared_ptr<CopyReader> copy_reader;  // Null unless the sink keeps a copy of each table.
  ScanProgress* scan_progress = nullptr;
  TableStatus* table_status = nullptr;
  Duration heartbeat_interval{};
  std::set<std::string> whole_topics;  // See Source::SetTopicsRemovedWhole.
  bool routes_partitions = false;      // As FeedCatalog has it.
  Timestamp not_before;  // A new feed's rows are later than this, whatever the server's clock says.

  StatedRules rules() const { return {targets, options.rules}; }
  bool streams() const { return !options.is_scan_only(); }

  std::string own_name() const {
    return std::string(temporary ? kTailPrefix : kOwnPrefix) + feed_id;
  }
  // The names of a capture that begins with this feed.
  CaptureNames OwnNames() const {
    return {owns_slot ? own_name() : options.slot,
            owns_publication ? own_name() : options.publication};
  }

  // The settings of a feed that would have a capture of its own. They are enough to inspect one.
  static Config Of(Targets targets, SourceOptions options, std::string feed_id = "",
                   bool is_temporary = false) {
    Config config{.feed_id = std::move(feed_id),
                  .targets = std::move(targets),
                  .options = std::move(options)};
    config.temporary = is_temporary;
    config.owns_slot = config.streams() && config.options.slot.empty();
    config.owns_publication = config.streams() && config.options.publication.empty();
    const CaptureNames names = config.OwnNames();
    config.slot = names.slot;
    config.publication = names.publication;
    return config;
  }
};

}  // namespace tidemark::pg
