#include "cluster/values.h"

#include <nlohmann/json.hpp>

#include <mutex>
#include <set>

#include "base/dump_json.h"
#include "feed/stored_format.h"

template <typename Value>
struct nlohmann::adl_serializer<std::optional<Value>> {
  // NOLINTBEGIN(readability-identifier-naming): the library's names.
  static void to_json(json& out, const std::optional<Value>& value) {
    if (value) out = *value;
  }
  static void from_json(const json& in, std::optional<Value>& value) {
    if (in.is_null()) return;
    value = Value{};
    in.get_to(*value);
  }
  // NOLINTEND(readability-identifier-naming)
};

template <>
struct nlohmann::adl_serializer<tidemark::Error> {
  // NOLINTBEGIN(readability-identifier-naming): the library's names.
  static void to_json(json& out, const tidemark::Error& error) {
    out = {error.cause, error.remedy, error.retry, error.kind, error.sqlstate};
  }
  static void from_json(const json& in, tidemark::Error& error) {
    static std::mutex mutex;
    // Owns the codes, since Error::sqlstate is only a view.
    static std::set<std::string> sqlstates;
    const std::lock_guard lock(mutex);
    error = {in.at(0), in.at(1), in.at(2), in.at(3),
             *sqlstates.insert(in.at(4).get<std::string>()).first};
  }
  // NOLINTEND(readability-identifier-naming)
};

// The members' names are the stored format.
namespace tidemark {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Trouble, error, at, is_current, since)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TableTrouble, table, error, blocking_pid)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FeedCounters, messages, bytes, dead_letters, retries,
                                   waited_nanos)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(MeterReading, flow, stalled_at, is_sending,
                                                delivered_at, dead_letter_at)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Activity::Scan, bytes_done, bytes_total, rows)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Activity::End, resumes, failure, started)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Activity, is_delivering, trouble, retention_warning,
                                                start_wait, table_warnings, tables_in_trouble, scan,
                                                wal_bytes, memory_bytes, disk_bytes, pace, end,
                                                owner_trouble, log_bytes, log_oldest)

namespace cluster {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(WorkerInfo, address, started, shards)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Summary, is_running, is_created, is_scan, released, shards,
                                   resumes, slot, finished)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Request, verb, job, statement)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Answer, is_misdirected, error, job, is_freed, description)

Summary Summary::Of(const JobRecord& record) {
  const auto option = [&](const char* name) {
    const auto found = record.fixed_options.find(name);
    return found == record.fixed_options.end() ? "" : found->second;
  };
  return {.is_running = record.state == JobState::kRunning,
          .is_created = record.is_created(),
          .is_scan = option("initial_scan") == "only",
          .released = record.released,
          .shards = record.shards,
          .resumes = record.resumes,
          .slot = option("slot"),
          .finished = record.finished};
}

template <typename Value>
std::string Serialize(const Value& value) {
  // Only an error's text can be invalid UTF-8, so DumpJson alters nothing else.
  return DumpJson(value);
}

template <typename Value>
std::optional<Value> Parse(std::string_view text) {
  try {
    return nlohmann::json::parse(text).get<Value>();
  } catch (const nlohmann::json::exception&) {
    return std::nullopt;
  }
}

template std::string Serialize(const WorkerInfo& value);
template std::string Serialize(const Summary& value);
template std::string Serialize(const Report& value);
template std::string Serialize(const Request& value);
template std::string Serialize(const Answer& value);
template std::optional<WorkerInfo> Parse(std::string_view text);
template std::optional<Summary> Parse(std::string_view text);
template std::optional<Report> Parse(std::string_view text);
template std::optional<Request> Parse(std::string_view text);
template std::optional<Answer> Parse(std::string_view text);

}  // namespace cluster
}  // namespace tidemark
