#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "source/capture_view.h"
#include "source/inventory.h"
#include "source/source.h"
#include "source/table_status.h"
#include "source/transaction.h"
#include "spec/source_options.h"
#include "spec/traits.h"

namespace tidemark {

// What a source is told about the feed that it serves.
struct SourceRequest {
  std::string feed_id;
  SourceOptions options;
  bool is_durable = true;
  // The fields below are needed to prepare a source, but not to drop one.
  Targets targets;
  bool logs_warnings = false;
  TransactionSpace transaction_space;
  ScanProgress* scan_progress = nullptr;
  TableStatus* table_status = nullptr;
  Timestamp not_before;   // A new feed's rows are later than this.
  SpillSpace scan_space;  // For the pieces of scans, from their reading until they are sent.
  ListRescans rescans;    // May be empty.
  int64_t job_id = 0;     // Zero outside a server.
};

// The history that feeds keep their database from discarding, at one moment.
struct Retention {
  Timestamp now;  // By the database's clock.
  // By the hold's name. A feed's share of a hold is also listed, by the feed's id.
  std::map<std::string, RetainedLog> logs;
};

// Measures a database's retention again and again, and may keep a connection for that. For one
// thread.
class RetentionGauge {
 public:
  virtual ~RetentionGauge() = default;

  // `owners` has the id of the job for each hold that this process keeps. The gauge marks those
  // holds, so that other processes can tell them from abandoned ones.
  virtual Result<Retention> Measure(const std::map<std::string, int64_t>& owners) = 0;
};

// The database that a process's feeds come from, which makes their sources. With shards, this
// object is the first shard and owns the others. Constructing it opens no connection. For any
// number of threads.
class SourceDatabase {
 public:
  explicit SourceDatabase(const SourceTraits& traits) : traits_(traits) {}
  virtual ~SourceDatabase() = default;

  const SourceTraits& traits() const { return traits_; }
  // Returns a source that is not yet connected.
  virtual std::unique_ptr<Source> MakeSource(const SourceRequest& request) = 0;
  virtual std::unique_ptr<RetentionGauge> MakeGauge(const std::stop_token& stop) = 0;

  // The name of the feed's hold: the object that keeps its history, such as a replication slot.
  // Empty if there is none that users can see.
  virtual std::string HoldOf(const SourceRequest& /*request*/) const { return ""; }
  // Makes a saved feed known, so that its capture keeps what follows `checkpoint` even while the
  // feed is stopped. `identity` is what Source::Connect has returned for it.
  virtual Status Keep(const SourceRequest& /*request*/, const std::string& /*identity*/,
                      const Checkpoint& /*checkpoint*/) {
    return {};
  }
  // Starts the captures of the feeds that Keep has made known. If `feeds` is given, no feed with
  // another id exists any more.
  virtual Status StartCaptures(const std::set<std::string>* /*feeds*/,
                               const std::stop_token& /*stop*/) {
    return {};
  }
  // The captures of this shard alone. Waits for nothing.
  virtual std::vector<CaptureView> ViewCaptures() const { return {}; }
  std::vector<CaptureView> ViewAllCaptures() {
    std::vector<CaptureView> views;
    for (uint32_t shard = 0; shard < shards(); ++shard) {
      for (CaptureView& view : Shard(shard).ViewCaptures())
        views.emplace_back(std::move(view)).shard = shard;
    }
    return views;
  }

  // The tables that the targets match now, to be compared with another shard's.
  virtual Result<SourceSchema> DescribeTables(const SourceRequest& /*request*/,
                                              const std::stop_token& /*stop*/) {
    return SourceSchema();
  }
  // Lists everything that stands in a new feed's way. Source::Prepare reports only the first
  // problem.
  virtual Result<Findings> Inspect(const SourceRequest& /*request*/,
                                   const std::stop_token& /*stop*/) {
    return Findings();
  }
  // Lists all the tables that a feed could name. It waits for no table's lock.
  virtual Result<Inventory> TakeInventory(const std::stop_token& /*stop*/) { return Inventory(); }
  // Checks that a rescan of `table`, as the feed has it at `checkpoint`, can evaluate `condition`.
  // Does not disturb the running feed.
  virtual Status CheckRescan(const Checkpoint& /*checkpoint*/, const FeedTable& /*table*/,
                             const std::string& /*condition*/, const std::stop_token& /*stop*/) {
    return {};
  }
  // The time up to which a feed at `checkpoint` has read its changes, and so needs no history. It
  // is later than the frontier while a table holds resolved timestamps back.
  virtual Timestamp ReadThrough(const Checkpoint& checkpoint) const {
    return std::max(checkpoint.start, checkpoint.frontier);
  }
  // Whether a feed at `checkpoint` has begun a rescan, and not finished it.
  virtual bool IsRescanning(const Checkpoint& /*checkpoint*/) const { return false; }
  // Does for paused and failed feeds what a running one does to keep its tables writable.
  virtual Status KeepTablesWritable(const std::vector<SourceRequest>& /*feeds*/,
                                    const std::stop_token& /*stop*/) {
    return {};
  }

  // Must be called before any other use of the database.
  void AddShard(std::unique_ptr<SourceDatabase> shard) {
    shard->shard_ = shards();
    others_.push_back(std::move(shard));
  }
  uint32_t shards() const { return static_cast<uint32_t>(others_.size() + 1); }
  SourceDatabase& Shard(uint32_t shard) { return shard == 0 ? *this : *others_.at(shard - 1); }
  // "shard 1 (host:port/database)"
  std::string Label() const {
    const std::string address = Address();
    return "shard " + std::to_string(shard_) + (address.empty() ? "" : " (" + address + ")");
  }
  // Where the database is, without secrets. May be empty.
  virtual std::string Address() const { return ""; }

 private:
  const SourceTraits traits_;
  uint32_t shard_ = 0;
  std::vector<std::unique_ptr<SourceDatabase>> others_;
};

}  // namespace tidemark
