#pragma once

#include <string>
#include <string_view>

#include "job/jobs.h"

// The layout of a cluster's keys. The keys of workers, reports, claims and requests are attached to
// a worker's lease, and are deleted when that lease ends.
namespace tidemark::cluster::keys {

inline constexpr const char* kFormat = "format";
inline constexpr const char* kLastJob = "last_job";
inline constexpr const char* kCompaction = "compaction";
inline constexpr const char* kConnections = "connections";
inline constexpr const char* kPing = "ping";
inline constexpr const char* kWorkers = "workers/";
inline constexpr const char* kReports = "reports/";
inline constexpr const char* kJobs = "jobs/";
inline constexpr const char* kClaims = "claims/";
inline constexpr const char* kRecords = "records/";
inline constexpr const char* kRequests = "requests/";

// Exists while the worker takes work.
inline std::string Worker(const std::string& id) { return kWorkers + id; }
// Says what the worker's units are doing. Exists until the worker has stopped them all.
inline std::string Report(const std::string& worker) { return kReports + worker; }
inline std::string Summary(int64_t job) { return kJobs + std::to_string(job); }
// Names the worker that has the unit. The revision of the key's creation is the fencing token.
inline std::string Claim(UnitId unit) { return kClaims + unit.ToString(); }

inline std::string Records(int64_t job) { return kRecords + std::to_string(job) + "/"; }
inline std::string ShardRecords(int64_t job) { return Records(job) + "shards/"; }
// A record is in two parts, since most saves change only its start.
inline std::string Record(UnitId unit, const char* part) {
  return unit.shard == 0 ? Records(unit.job) + part
                         : ShardRecords(unit.job) + std::to_string(unit.shard) + "/" + part;
}
inline std::string RecordStart(UnitId unit) { return Record(unit, "start"); }
inline std::string RecordRest(UnitId unit) { return Record(unit, "rest"); }

// The prefix of the requests to a worker. Each request is overwritten by its answer, and deleted by
// its sender.
inline std::string RequestsTo(const std::string& worker) { return kRequests + worker + "/"; }

inline bool ChangesOften(std::string_view key) {
  return key.starts_with(kRecords) || key.starts_with(kReports) || key == kPing;
}

}  // namespace tidemark::cluster::keys
