#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feed/meter_reading.h"
#include "job/spec.h"
#include "job/trouble.h"
#include "source/table_status.h"

namespace tidemark {

// What a pipeline is doing now. Only the process that runs the pipeline knows this.
struct Activity {
  struct Scan : ScanExtent {
    uint64_t rows = 0;
  };
  // How a shard's attempts have ended, unless they were stopped.
  struct End {
    uint32_t resumes = 0;          // JobRecord::resumes when the attempts began.
    std::optional<Error> failure;  // Nothing if a bounded feed has finished there.
    bool started = false;
  };

  bool is_delivering = false;
  std::optional<Trouble> trouble;
  std::optional<Error> retention_warning;
  std::optional<Error> start_wait;  // What a feed that is being created waits for.
  std::vector<Error> table_warnings;
  std::vector<TableTrouble> tables_in_trouble;
  std::optional<Scan> scan;
  // The log that is retained on the shard with the most. Nothing while no shard can be asked.
  std::optional<uint64_t> wal_bytes;
  // What the job holds of its captures' change logs, and how far back those have its tables.
  std::optional<uint64_t> log_bytes;
  Timestamp log_oldest;
  size_t memory_bytes = 0;
  size_t disk_bytes = 0;
  MeterReading pace;
  std::optional<End> end;
  // Trouble of a sharded feed as a whole, and not of one shard.
  std::optional<Trouble> owner_trouble;

  // The error that holds the pipeline up now, or null.
  const Error* current_error() const {
    return trouble && trouble->is_current ? &trouble->error : nullptr;
  }
  // Sets `trouble` to whichever of it and `other` is still current, or else to the later.
  void NoteTrouble(const std::optional<Trouble>& other);
};

struct ShardView {
  std::shared_ptr<const JobRecord> record;  // Null until the shard has saved a record.
  Activity activity;
  std::string worker;  // In a cluster, the address of the worker that runs the shard.
  std::string label;
};

// A job at one moment, for a listing.
struct JobView {
  int64_t id = 0;
  std::shared_ptr<const JobRecord> record;
  std::shared_ptr<const JobSpec> spec;  // Null if the record cannot be read.
  Activity activity;                    // The sum over all the job's shards.
  std::string hold;               // See SourceDatabase::HoldOf. Empty once the job is released.
  std::string worker;             // In a cluster, the address of the job's owner.
  std::vector<ShardView> shards;  // Empty unless the job has several shards.

  static JobView Unreadable(const Error& reason);

  Timestamp frontier() const;
  // The frontier, or the start time while the initial scan is still running.
  Timestamp reached() const;
  // The age of reached(). Nothing before the job has started, or after it has ended.
  std::optional<Duration> lag() const;
  const ShardView* slowest_shard() const;
  // The option `name`. Empty if the job has none, or cannot be read.
  std::string name() const { return spec == nullptr ? "" : spec->options.job.name; }
  std::vector<std::string> TableNames() const;
  // Null if the shard has saved no record.
  std::shared_ptr<const JobRecord> RecordOf(uint32_t shard) const {
    if (shard == 0) return record;
    return shard < shards.size() ? shards[shard].record : nullptr;
  }
  // Whether the job could go on after a pause. A scan with no stream behind it cannot.
  bool can_resume() const { return spec == nullptr || !spec->options.job.can_leave_partial_scan; }

  // The job's status, in CockroachDB's words.
  std::string_view Status() const;
  // Whether a full disk holds the job up, for which it counts as paused.
  bool waits_for_disk() const;
  // Names what the job keeps its source from discarding.
  std::string DescribeHold() const;
};

}  // namespace tidemark
