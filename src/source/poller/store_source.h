#pragma once

#include <memory>
#include <string>

#include "source/poller/poller.h"
#include "source/table_status.h"
#include "spec/targets.h"

namespace tidemark::poller {

struct Config {
  Targets targets;
  SourceOptions options;
  // The name under which the store keeps the feed's history while the feed is not running. Empty
  // for a feed that cannot resume.
  std::string protection;
  PollLimits limits;
  ScanProgress* scan_progress = nullptr;
  TableStatus* table_status = nullptr;
  ListRescans rescans;
};

// Makes a feed's source over the embedded store. `store` must outlive the source.
std::unique_ptr<Source> MakeSource(store::Store& store, Config config);

}  // namespace tidemark::poller
