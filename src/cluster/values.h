#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "job/jobs.h"

// What workers tell each other through etcd, in JSON.
namespace tidemark::cluster {

struct WorkerInfo {
  std::string address;
  Timestamp started;
  uint32_t shards = 1;  // How many shards the worker can reach.
};

// The part of a job's record that workers need to place the job. The summary is saved with the
// record, and seldom changes.
struct Summary {
  bool is_running = false;
  bool is_created = false;
  bool is_scan = false;  // The job has initial_scan=only, so a move would repeat much.
  bool released = false;
  uint32_t shards = 1;
  uint32_t resumes = 0;
  std::string slot;  // The existing slot that the job has taken over, if any.
  Timestamp finished;

  static Summary Of(const JobRecord& record);
  bool operator==(const Summary&) const = default;
};

// The activity of each of a worker's units, by UnitId::ToString.
using Report = std::map<std::string, Activity>;

// A statement for the worker that owns its job, or that is to create the job.
struct Request {
  enum class Verb : uint8_t { kCreate, kPause, kResume, kCancel, kAlter };

  Verb verb = Verb::kCreate;
  int64_t job = 0;
  std::string statement;

  bool can_be_repeated() const { return verb != Verb::kCreate && verb != Verb::kAlter; }
};

struct Answer {
  // The request should be sent again: nothing was done, or nothing that cannot be repeated.
  bool is_misdirected = false;
  std::optional<Error> error;
  int64_t job = 0;
  bool is_freed = false;
  std::string description;
};

// Serialize and Parse exist for each of the types above. A request does not parse as an answer, nor
// the reverse.
template <typename Value>
std::string Serialize(const Value& value);
template <typename Value>
std::optional<Value> Parse(std::string_view text);

}  // namespace tidemark::cluster
