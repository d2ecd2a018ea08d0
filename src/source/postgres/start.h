#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "log/reader.h"
#include "source/postgres/capture/capture.h"
#include "source/postgres/config.h"

// Finds a feed's place in its capture's log. An error of the kind kGap means that neither the log
// nor the slot has what follows that place.
namespace tidemark::pg {

using LogReader = std::unique_ptr<changelog::Reader>;

// For a feed that resumes. The log may be read even if the capture can never go on.
Result<LogReader> OpenAtCheckpoint(Capture& capture, const Position& checkpoint,
                                   const std::stop_token& stop);

// For a feed whose reader has found the log damaged at `offset`, after `position`. On success, a
// new reader can go on from there.
Status RecoverLog(Capture& capture, const Position& position, uint64_t offset,
                  const std::stop_token& stop);

// Starts at a place that is later than this call and than `floor`.
Result<LogReader> OpenAtPresent(Capture& capture, Timestamp floor, const std::stop_token& stop);

// Waits until the log will have every change of the feed's tables, which are published.
Status AwaitCoverage(Capture& capture, const FeedCatalog& catalog, TableStatus& status,
                     const std::stop_token& stop);

// Waits until queries see all the transactions that the log has of the feed's tables.
Status AwaitLogVisible(Capture& capture, Connection& connection, const FeedCatalog& catalog);

// The error that ends a feed's attempt at a gap, with the remedy that suits the feed.
Error GapError(const std::string& gap, const Config& config);

}  // namespace tidemark::pg
