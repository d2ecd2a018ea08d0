#include "web/job_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>

#include "base/dump_json.h"
#include "base/text.h"

namespace tidemark::web {
namespace {

using Json = nlohmann::json;

constexpr size_t kListedPoints = 30;
constexpr size_t kPointsForStages = 5;
constexpr size_t kNamesMax = 100;  // The most tables, or spans of one shard, that an answer lists.

std::string Text(const Json& json) { return DumpJson(json) + "\n"; }

template <typename Value>
Json OrNull(const std::optional<Value>& value) {
  return value ? Json(*value) : Json();
}
Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }
double RoundedSeconds(int64_t nanos) { return std::round(static_cast<double>(nanos) / 1e6) / 1000; }
double Rounded(float value) { return std::round(static_cast<double>(value) * 1000) / 1000; }
Json Time(Timestamp at) { return at.is_zero() ? Json() : Json(at.FormatUtc("%FT%TZ")); }

Json ParseShallow(const std::string& text) {
  const auto is_shallow = [](int depth, Json::parse_event_t /*event*/, Json& /*parsed*/) {
    return depth <= 1;
  };
  return Json::parse(text, is_shallow, false);
}

Json ErrorJson(const Error& error) { return {{"cause", error.cause}, {"remedy", error.remedy}}; }

// Only an error that has stopped the job is saved and outlasts a restart. A saved error has its
// remedy inside its text.
Json LastError(const JobView& job) {
  const auto& trouble = job.activity.trouble;
  const std::string& saved = job.record->error;
  const bool is_saved = !saved.empty() && (!trouble || trouble->error.ToString() != saved);
  if (!is_saved && !trouble) return {};
  Json error = ErrorJson(is_saved ? Error{saved} : trouble->error);
  error["time"] = Time(is_saved ? job.record->modified : trouble->at);
  error["is_current"] =
      !saved.empty() || (trouble->is_current && job.record->state == JobState::kRunning);
  return error;
}

Json WaitingTables(const JobView& job) {
  Json tables = Json::array();
  for (const auto& [table, error, pid] : job.activity.tables_in_trouble) {
    tables.push_back(ErrorJson(error));
    tables.back().update({{"table", table}, {"blocking_pid", pid == 0 ? Json() : Json(pid)}});
  }
  return tables;
}

Json Summary(const JobView& job, const std::vector<HistoryPoint>& points) {
  const JobRecord& record = *job.record;
  const Activity& activity = job.activity;
  const HistoryPoint now = points.empty() ? HistoryPoint() : points.back();
  const std::vector<std::string> tables = job.TableNames();
  Json json{
      {"job_id", job.id},
      {"status", job.Status()},
      {"running_status", job.RunningStatus()},
      {"stalled_at", OrNull(job.stalled_at())},
      {"description", job.spec ? Json(job.spec->statement.Description()) : Json()},
      {"sink_uri", job.spec ? OrNull(job.spec->statement.Redacted().sink_uri) : Json()},
      {"tables", std::span(tables).first(std::min(tables.size(), kNamesMax))},
      {"table_count", tables.size()},
      {"created", Time(record.created)},
      {"finished", Time(record.finished)},
      {"high_water_timestamp", job.frontier().is_zero() ? Json() : Json(job.frontier().ToString())},
      {"lag_seconds", job.lag() ? Json(RoundedSeconds(job.lag()->count())) : Json()},
      {"messages_per_second", Rounded(now.messages_per_second)},
      {"bytes_per_second", Rounded(now.bytes_per_second)},
      {"messages", activity.pace.flow.messages},
      {"dead_letters", activity.pace.flow.dead_letters},
      {"retries", activity.pace.flow.retries},
      {"scan", nullptr},
      {"waiting_tables", WaitingTables(job)},
      {"slot_name", OrNull(job.hold)},
      {"retained_wal_bytes", OrNull(activity.wal_bytes)},
      {"held_log_bytes", OrNull(activity.log_bytes)},
      {"log_oldest", Time(activity.log_oldest)},
      {"memory_bytes", activity.memory_bytes},
      {"disk_bytes", activity.disk_bytes},
      {"worker", OrNull(job.worker)},
      {"last_error", LastError(job)},
      {"history", Json::array()}};
  if (activity.scan)
    json["scan"] = {{"progress", activity.scan->share()}, {"rows", activity.scan->rows}};
  for (const HistoryPoint& point : points) {
    json["history"].push_back({point.at.wall_nanos / 1'000'000'000, Rounded(point.lag_seconds),
                               Rounded(point.messages_per_second), OrNull(point.wal_bytes)});
  }
  return json;
}

// Returns each stage's share of the time spent waiting, over the last few points.
Json Stages(const std::vector<HistoryPoint>& points) {
  std::array<float, kStageNames.size()> waited{};
  for (const HistoryPoint& point :
       std::span(points).last(std::min(points.size(), kPointsForStages)))
    std::ranges::transform(waited, point.waited_seconds, waited.begin(), std::plus());
  const float sum = std::accumulate(waited.begin(), waited.end(), 0.0F);
  Json stages;
  for (size_t stage = 0; stage < waited.size(); ++stage)
    stages[std::string(kStageNames[stage])] = sum == 0 ? 0 : Rounded(waited[stage] / sum);
  return stages;
}

// A span's keys mean something only to its source, so a key that is not printable is shown in hex.
std::string Legible(const std::string& key) {
  if (std::ranges::all_of(key, [](char c) { return c >= ' ' && c <= '~'; }))
    return Abbreviate(key, 60);
  std::string digits;
  AppendHex(key, digits);
  return Abbreviate(digits, 60);
}

void AddSpans(const JobView& job, const ShardView& shard, Json& spans) {
  const Checkpoint none;
  const Checkpoint& checkpoint = shard.record ? shard.record->checkpoint : none;
  const auto add = [&](const Json& range, Timestamp resolved) {
    const int64_t ahead = std::max<int64_t>(0, resolved.wall_nanos - job.reached().wall_nanos);
    spans.push_back({{"shard", OrNull(shard.label)},
                     {"worker", OrNull(shard.worker)},
                     {"range", range},
                     {"ahead_seconds", resolved.is_zero() ? Json() : Json(RoundedSeconds(ahead))}});
  };
  add(nullptr, checkpoint.frontier);
  for (const auto& [span, resolved] :
       std::span(checkpoint.ahead).first(std::min(checkpoint.ahead.size(), kNamesMax))) {
    add(Json::array({Legible(span.start), Legible(span.end)}), resolved);
  }
}

}  // namespace

std::string ListJson(const std::vector<JobView>& jobs, const History& history) {
  Json list = Json::array();
  for (const JobView& job : jobs) list.push_back(Summary(job, history.Last(job.id, kListedPoints)));
  return Text({{"jobs", std::move(list)}});
}

std::string JobJson(const JobView& job, const History& history, const Meters& meters) {
  const std::vector<HistoryPoint> points = history.Last(job.id);
  Json json = Summary(job, points);
  json["stages"] = Stages(points);
  Json& spans = json["spans"] = Json::array();
  for (const ShardView& shard : job.shards) AddSpans(job, shard, spans);
  if (job.shards.empty() && job.lag()) AddSpans(job, {job.record, {}, job.worker}, spans);
  Json& sample = json["sample"] = Json::array();
  for (const auto& [at, topic, key, value] : meters.SampleOf(job.id))
    sample.push_back({{"time", Time(at)}, {"topic", topic}, {"key", key}, {"value", value}});
  return Text(json);
}

std::string FindingsJson(const Findings& findings) {
  Json json{{"problems", Json::array()}, {"warnings", Json::array()}};
  for (const Error& problem : findings.problems) json["problems"].push_back(ErrorJson(problem));
  for (const Error& omission : findings.omissions) json["warnings"].push_back(ErrorJson(omission));
  for (const Error& warning : findings.warnings) json["warnings"].push_back(ErrorJson(warning));
  Json& tables = json["tables"] = Json::array();
  for (const auto& [table, filter, sent, hashed, held] : findings.tables) {
    tables.push_back({{"table", table},
                      {"where", filter},
                      {"sent", sent},
                      {"hashed", hashed},
                      {"held_back", held}});
  }
  return Text(json);
}

Result<RescanBody> RescanIn(const std::string& body) {
  const Json json = ParseShallow(body);
  if (json.is_object() && json.contains("table") && json.size() == 1 + json.count("where") &&
      std::ranges::all_of(json, &Json::is_string)) {
    return RescanBody{json["table"], json.value("where", "")};
  }
  return Error{"the body is not an object with a table, and perhaps a condition",
               R"(send {"table": "orders", "where": "id > 7"})"};
}

Result<std::string> StatementIn(const std::string& body) {
  const Json json = ParseShallow(body);
  if (json.is_object() && json.size() == 1 && json.contains("statement") &&
      json["statement"].is_string())
    return json["statement"].get<std::string>();
  return Error{"the body is not an object with only a statement",
               R"(send {"statement": "CREATE CHANGEFEED ..."})"};
}

}  // namespace tidemark::web
