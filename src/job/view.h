#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "job/health.h"
#include "job/spec.h"

namespace tidemark {

// A job at one moment, for a listing.
struct JobView {
  struct Scan {
    double share = 0;
    uint64_t rows = 0;
  };

  int64_t id = 0;
  std::shared_ptr<const JobRecord> record;
  std::shared_ptr<const JobSpec> spec;  // Null if the record cannot be read.
  bool is_delivering = false;
  std::optional<Trouble> trouble;
  std::optional<Error> retention_warning;
  std::optional<std::string> missing_tables;
  std::optional<Scan> scan;
  std::string slot;                   // Empty if it holds none.
  std::optional<uint64_t> wal_bytes;  // Nothing while the source cannot be asked.
  size_t memory_bytes = 0;
  size_t disk_bytes = 0;

  // One of CockroachDB's words.
  std::string_view Status() const;
  // What it is doing, or what it holds and what can be done about that. Empty once it is released.
  std::string RunningStatus() const;
};

}  // namespace tidemark
