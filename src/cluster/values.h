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
  uint32_t shards = 1;  // How many it can reach.
};

// What the workers need of a job's record to place it. It is saved with the record, and seldom
// changes.
struct Summary {
  bool is_running = false;
  bool is_created = false;
  bool is_scan = false;  // It has initial_scan=only, so a move would repeat much.
  bool released = false;
  uint32_t shards = 1;
  uint32_t resumes = 0;
  std::string slot;  // One that it has taken over.
  Timestamp finished;

  static Summary Of(const JobRecord& record);
  bool operator==(const Summary&) const = default;
};

// By UnitId::ToString.
using Report = std::map<std::string, Activity>;

// A statement for the worker that owns its job, or that is to.
struct Request {
  enum class Verb : uint8_t { kCreate, kPause, kResume, kCancel, kAlter };

  Verb verb = Verb::kCreate;
  int64_t job = 0;
  std::string statement;

  bool can_be_repeated() const { return verb != Verb::kCreate && verb != Verb::kAlter; }
};

struct Answer {
  bool is_misdirected = false;  // Nothing was done, or nothing that cannot be repeated.
  std::optional<Error> error;
  int64_t job = 0;
  bool is_freed = false;
  std::string description;
};

// For each of the types above. A request does not parse as an answer, nor the reverse.
template <typename Value>
std::string Serialize(const Value& value);
template <typename Value>
std::optional<Value> Parse(std::string_view text);

}  // namespace tidemark::cluster
