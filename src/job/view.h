#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "feed/meter_reading.h"
#include "job/health.h"
#include "job/spec.h"

namespace tidemark {

// What is known about a pipeline only where it runs.
struct Activity {
  struct Scan {
    uint64_t bytes_done = 0;
    uint64_t bytes_total = 0;
    uint64_t rows = 0;

    double share() const {
      return static_cast<double>(bytes_done) / static_cast<double>(bytes_total);
    }
  };
  // How a shard's attempts have ended, unless they were stopped.
  struct End {
    uint32_t resumes = 0;          // The job's count when they began.
    std::optional<Error> failure;  // Nothing if a bounded feed has finished there.
    bool started = false;
  };

  bool is_delivering = false;
  std::optional<Trouble> trouble;
  std::optional<Error> retention_warning;
  std::optional<std::string> missing_tables;
  std::optional<Scan> scan;
  // On the shard with the most. Nothing while none can be asked.
  std::optional<uint64_t> wal_bytes;
  size_t memory_bytes = 0;
  size_t disk_bytes = 0;
  MeterReading pace;
  std::optional<End> end;
  std::optional<Trouble> owner_trouble;  // Of a feed with shards, and of none of them alone.

  // Keeps the one that still holds, or else the later.
  void NoteTrouble(const std::optional<Trouble>& other);
};

struct ShardView {
  std::shared_ptr<const JobRecord> record;  // Null until it has one.
  Activity activity;
  std::string worker;  // In a cluster, the address of the one that runs it.
  std::string label;
};

// A job at one moment, for a listing.
struct JobView {
  int64_t id = 0;
  std::shared_ptr<const JobRecord> record;
  std::shared_ptr<const JobSpec> spec;  // Null if the record cannot be read.
  Activity activity;                    // Of all its shards together.
  std::string hold;                     // See SourceDatabase::HoldOf. Empty once it is released.
  std::string worker;                   // In a cluster, the address of its owner.
  std::vector<ShardView> shards;        // Empty unless it has several.

  static JobView Unreadable(const Error& reason);

  Timestamp frontier() const;
  // The same, or where it started while it still scans.
  Timestamp reached() const;
  // The age of that. Nothing before it has started, or after it has ended.
  std::optional<Duration> lag() const;
  const ShardView* slowest_shard() const;
  // If it should move and does not: a stage's name, or "worker" while it waits for one.
  std::optional<std::string_view> stalled_at() const;
  std::vector<std::string> TableNames() const;

  // One of CockroachDB's words.
  std::string_view Status() const;
  // What it is doing, or what it holds and what can be done about that. Empty once it is released.
  std::string RunningStatus() const;
};

}  // namespace tidemark
