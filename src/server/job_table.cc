#include "server/job_table.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "base/utf8.h"
#include "base/wait.h"
#include "job/health.h"
#include "server/instance.h"
#include "spec/redaction.h"
#include "sql/value/datetime.h"

namespace tidemark::server {
namespace {

using sql::Scalar;
using sql::Value;

// All of a row's columns show the job's health at one moment.
struct JudgedJob : JobView {
  Health health;
};

Value Text(std::string_view text) { return text.empty() ? Value() : Value(AsUtf8(text)); }

Value Time(Timestamp at) { return at.is_zero() ? Value() : Value(sql::ToMicros(at)); }
Value Count(uint64_t count) { return Value(static_cast<int64_t>(count)); }

Value TableNames(const JudgedJob& job) {
  Value::Array names;
  for (std::string& name : job.TableNames()) names.emplace_back(std::move(name));
  return Value(std::move(names));
}

Value FormatName(const JudgedJob& job) {
  const Options& options = job.spec->options;
  if (job.spec->sink.takes_rows()) return {};
  return Text(
      std::array{"json", "avro", "csv", "parquet"}.at(static_cast<size_t>(options.encoder.format)));
}

Value Topics(const JudgedJob& job) {
  const auto topic_for = job.spec->sink.address().topic_for;
  if (topic_for == nullptr) return {};
  std::set<std::string> topics;
  for (const FeedTable& table : job.record->tables) {
    topics.insert(topic_for(table.topic, job.spec->options.encoder));
  }
  return Text(Join({topics.begin(), topics.end()}, ","));
}

Value Lag(const JudgedJob& job) {
  const auto lag = job.lag();
  return lag ? Value(sql::Interval{.micros = *lag / std::chrono::milliseconds(1) * 1000}) : Value();
}

Value HighWater(const JudgedJob& job) {
  const Timestamp frontier = job.frontier();
  return frontier.is_zero() ? Value() : Value(frontier.ToString());
}

// Without an error the column is empty and not null, as in CockroachDB.
Value ErrorText(const JudgedJob& job) {
  return job.record->error.empty() ? Value(std::string()) : Text(job.record->error);
}

// The last error survives a restart only if it has stopped the job.
Value LastError(const JudgedJob& job) {
  return Text(job.activity.trouble ? job.activity.trouble->error.ToString() : job.record->error);
}

Value LastErrorTime(const JudgedJob& job) {
  if (job.activity.trouble) return Time(job.activity.trouble->at);
  return job.record->error.empty() ? Value() : Time(job.record->modified);
}

const TableTrouble& FirstTrouble(const JobView& job) {
  static const TableTrouble none;
  return job.activity.tables_in_trouble.empty() ? none : job.activity.tables_in_trouble.front();
}

Value BlockingPid(const JudgedJob& job) {
  const int64_t pid = FirstTrouble(job).blocking_pid;
  return pid == 0 ? Value() : Value(pid);
}

struct Field {
  std::string_view name;
  sql::DataType type;
  Value (*read)(const JudgedJob& job);
  bool needs_spec = false;
};

constexpr sql::DataType kText{Scalar::kText};
constexpr sql::DataType kTime{Scalar::kTimestampTz};
constexpr sql::DataType kCount{Scalar::kInt8};

using Job = const JudgedJob&;

constexpr std::array kFields{
    Field{"job_id", kCount, [](Job job) { return Value(job.id); }},
    Field{"description", kText, [](Job job) { return Text(job.spec->statement.Description()); },
          true},
    Field{"user_name", kText, [](Job) { return Text("tidemark"); }},
    Field{"status", kText, [](Job job) { return Value(job.Status()); }},
    Field{"running_status", kText, [](Job job) { return Text(RunningStatus(job, job.health)); }},
    Field{"created", kTime, [](Job job) { return Time(job.record->created); }},
    Field{"started", kTime, [](Job job) { return Time(job.record->started); }},
    Field{"finished", kTime, [](Job job) { return Time(job.record->finished); }},
    Field{"modified", kTime,
          [](Job job) { return Time(std::max(job.record->modified, job.frontier())); }},
    Field{"high_water_timestamp", {Scalar::kNumeric}, HighWater},
    Field{"readable_high_water_timestamptz", kTime, [](Job job) { return Time(job.frontier()); }},
    Field{"error", kText, ErrorText},
    Field{"sink_uri", kText,
          [](Job job) { return Text(job.spec->statement.Redacted().sink_uri.value_or("")); }, true},
    Field{"full_table_names", {Scalar::kText, true}, TableNames},
    Field{"topics", kText, Topics, true},
    Field{"format", kText, FormatName, true},
    Field{"database_name", kText,
          [](Job job) {
            const auto& tables = job.record->tables;
            return tables.empty() ? Value() : Text(tables.front().name.parts.front());
          }},
    Field{"lag", {Scalar::kInterval}, Lag},
    Field{"scan_progress",
          {Scalar::kFloat8},
          [](Job job) { return job.activity.scan ? Value(job.activity.scan->share()) : Value(); }},
    Field{"scan_rows", kCount,
          [](Job job) { return job.activity.scan ? Count(job.activity.scan->rows) : Value(); }},
    Field{"slot_name", kText, [](Job job) { return Text(job.hold); }},
    Field{
        "retained_wal_bytes", kCount,
        [](Job job) { return job.activity.wal_bytes ? Count(*job.activity.wal_bytes) : Value(); }},
    Field{"memory_bytes", kCount, [](Job job) { return Count(job.activity.memory_bytes); }},
    Field{"disk_bytes", kCount, [](Job job) { return Count(job.activity.disk_bytes); }},
    Field{"last_error", kText, LastError},
    Field{"last_error_time", kTime, LastErrorTime},
    Field{"slowest_shard", kText,
          [](Job job) { return job.shards.empty() ? Value() : Text(job.slowest_shard()->label); }},
    Field{"worker", kText, [](Job job) { return Text(job.worker); }},
    Field{"waiting_table", kText, [](Job job) { return Text(FirstTrouble(job).table); }},
    Field{"waiting_reason", kText,
          [](Job job) { return Text(FirstTrouble(job).error.ToString()); }},
    Field{"blocking_pid", kCount, BlockingPid},
    Field{
        "held_log_bytes", kCount,
        [](Job job) { return job.activity.log_bytes ? Count(*job.activity.log_bytes) : Value(); }},
    Field{"log_oldest", kTime, [](Job job) { return Time(job.activity.log_oldest); }},
    Field{"job_type", kText, [](Job) { return Text("CHANGEFEED"); }},
    Field{"name", kText, [](Job job) { return Text(job.name()); }},
    Field{"health", kText, [](Job job) { return Text(job.health.name()); }},
    Field{"health_reason", kText, [](Job job) { return Text(job.health.Reason()); }},
};

sql::Values RowOf(const JobView& view) {
  const JudgedJob job{view, HealthOf(view)};
  sql::Values row;
  for (const Field& field : kFields) {
    row.push_back(field.needs_spec && job.spec == nullptr ? Value() : field.read(job));
  }
  return row;
}

// A canceled job is complete only once it has freed its source.
bool IsComplete(const JobView& job) {
  const JobState state = job.record->state;
  return state == JobState::kFailed || state == JobState::kSucceeded || job.record->released;
}

}  // namespace

store::ResultColumns JobListing::Columns() const {
  store::ResultColumns columns;
  for (const Field& field : kFields) columns.push_back({std::string(field.name), field.type});
  return columns;
}

Result<std::vector<sql::Values>> JobListing::Rows(const Request& request) const {
  std::vector<sql::Values> rows;
  if (!request.ids) {
    TM_ASSIGN(const std::vector<JobView> jobs, jobs_.List());
    for (const JobView& job : jobs) rows.push_back(RowOf(job));
    return rows;
  }
  for (const int64_t id : *request.ids) {
    TM_ASSIGN(JobView job, jobs_.View(id));
    while (request.listing.awaits_end && !IsComplete(job)) {
      TM_TRY(Sleep(std::chrono::milliseconds(100), request.stop));
      TM_ASSIGN(job, jobs_.View(id));
    }
    rows.push_back(RowOf(job));
  }
  return rows;
}

store::ResultColumns WorkerListing::Columns() const {
  return {{"worker_id", kText},
          {"address", kText},
          {"started", kTime},
          {"jobs", {Scalar::kInt8, true}},
          {"running", {Scalar::kText, true}}};
}

Result<std::vector<sql::Values>> WorkerListing::Rows(const Request& /*request*/) const {
  TM_ASSIGN(const std::vector<WorkerView> workers, jobs_.Workers());
  std::vector<sql::Values> rows;
  for (const WorkerView& worker : workers) {
    Value::Array jobs;
    for (const int64_t id : worker.jobs) jobs.emplace_back(id);
    Value::Array running;
    for (const UnitId& unit : worker.running) running.emplace_back(unit.ToString());
    rows.push_back({Text(worker.id), Text(worker.address), Time(worker.started),
                    Value(std::move(jobs)), Value(std::move(running))});
  }
  return rows;
}

store::ResultColumns CaptureListing::Columns() const {
  return {{"slot_name", kText},
          {"publication", kText},
          {"shard", kCount},
          {"status", kText},
          {"jobs", {Scalar::kInt8, true}},
          {"log_bytes", kCount},
          {"held_log_bytes", kCount},
          {"held_by", kCount},
          {"oldest_timestamp", {Scalar::kNumeric}},
          {"oldest", kTime},
          {"newest", kTime},
          {"slot_lag_bytes", kCount},
          {"error", kText}};
}

Result<std::vector<sql::Values>> CaptureListing::Rows(const Request& /*request*/) const {
  std::vector<sql::Values> rows;
  for (const CaptureView& capture : instance_.captures()) {
    Value::Array jobs;
    for (const int64_t id : capture.jobs) jobs.emplace_back(id);
    rows.push_back({Text(capture.hold), Text(capture.publication), Count(capture.shard),
                    Text(capture.Status()), Value(std::move(jobs)), Count(capture.log_bytes),
                    Count(capture.held_bytes),
                    capture.holder == 0 ? Value() : Value(capture.holder),
                    capture.oldest.is_zero() ? Value() : Value(capture.oldest.ToString()),
                    Time(capture.oldest), Time(capture.newest),
                    capture.lag_bytes ? Count(*capture.lag_bytes) : Value(),
                    Text(capture.trouble ? capture.trouble->ToString() : "")});
  }
  return rows;
}

store::ResultColumns ConnectionListing::Columns() const {
  if (shows_statements_) return {{"connection_name", kText}, {"create_statement", kText}};
  return {{"connection_name", kText},
          {"connection_uri", kText},
          {"connection_type", kText},
          {"declared", {Scalar::kBool}}};
}

Result<std::vector<sql::Values>> ConnectionListing::Rows(const Request& request) const {
  TM_ASSIGN(const auto connections, instance_.connections().List(request.stop));
  const std::optional<std::string>& wanted = request.listing.name;
  if (wanted && !connections.contains(*wanted)) return NoSuchConnection(*wanted);
  std::vector<sql::Values> rows;
  for (const auto& [name, connection] : connections) {
    if (wanted && name != *wanted) continue;
    const std::string uri = RedactUri(connection.uri);
    if (shows_statements_) {
      rows.push_back({Text(name), Text("CREATE EXTERNAL CONNECTION " + Enclose(name, '\'') +
                                       " AS " + Enclose(uri, '\''))});
    } else {
      rows.push_back({Text(name), Text(uri), Text("STORAGE"), Value(connection.is_declared)});
    }
  }
  return rows;
}

}  // namespace tidemark::server
