#include "web/job_json.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "job/health.h"
#include "job/replay.h"

namespace tidemark::web {
namespace {

constexpr size_t kListedPoints = 30;
constexpr size_t kPointsForStages = 5;
constexpr size_t kNamesMax = 100;  // The most tables, or spans of one shard, that an answer lists.

// Only an error that has stopped the job is saved and outlasts a restart. A saved error has its
// remedy inside its text.
Json LastError(const JobView& job) {
  const auto& trouble = job.activity.trouble;
  const std::string& saved = job.record->error;
  const bool is_saved = !saved.empty() && (!trouble || trouble->error.ToString() != saved);
  if (!is_saved && !trouble) return {};
  Json error = ErrorJson(is_saved ? Error{saved} : trouble->error);
  error["time"] = Time(is_saved ? job.record->modified : trouble->at);
  const bool rests = job.record->state != JobState::kRunning && !job.record->has_ended();
  error["is_current"] = !saved.empty() || (trouble->is_current && !rests && !job.record->released);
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

Json ConcernsJson(const Health& health) {
  Json concerns = Json::array();
  for (const auto& [summary, error, table, pid] : health.concerns) {
    concerns.push_back(ErrorJson(error));
    concerns.back().update({{"summary", summary},
                            {"table", OrNull(table)},
                            {"blocking_pid", pid == 0 ? Json() : Json(pid)}});
  }
  return concerns;
}

Json Summary(const JobView& job, const std::vector<HistoryPoint>& points) {
  const JobRecord& record = *job.record;
  const Activity& activity = job.activity;
  const HistoryPoint now = points.empty() ? HistoryPoint() : points.back();
  const std::vector<std::string> tables = job.TableNames();
  const Health health = HealthOf(job);
  Json json{
      {"job_id", job.id},
      {"name", OrNull(job.name())},
      {"status", job.Status()},
      {"health", health.name()},
      {"health_reason", OrNull(health.Reason())},
      {"concerns", ConcernsJson(health)},
      {"running_status", RunningStatus(job, health)},
      {"stalled_at", OrNull(health.stalled_at)},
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

// Gives what the console needs in order to edit, replay or copy the job. It has no secret.
void AddStatement(const JobView& job, Json& json) {
  const auto obstacle = [&](bool has_own_sink) {
    const std::optional<Error> error = FindReplayObstacle(job, has_own_sink);
    return error ? ErrorJson(*error) : Json();
  };
  json["replay_obstacles"] = {{"same_sink", obstacle(false)}, {"other_sink", obstacle(true)}};
  json["can_resume"] = job.can_resume();
  json["statement"] = nullptr;
  Json& options = json["options"] = Json::object();
  Json& targets = json["targets"] = Json::array();
  if (job.spec == nullptr) return;
  const CreateChangefeed shown = job.spec->statement.Redacted();
  json["statement"] = shown.ToReadable();
  for (const auto& [name, value] : shown.options) options[name] = OrNull(value);
  for (const Target& target : shown.targets.items) targets.push_back(target.name.ToString());
}

using TablesByName = std::map<std::string, FeedDetail::Table>;

std::string TargetOf(const FeedTable& table) {
  return web::TargetOf(table.name.parts.at(1), table.name.parts.at(2));
}

// Adds up the shards' figures. Each shard has its own ids for the tables.
TablesByName SumByName(const JobView& job, FeedDetail detail) {
  TablesByName sums;
  for (uint32_t shard = 0; shard < std::max<size_t>(job.shards.size(), 1); ++shard) {
    const auto record = job.RecordOf(shard);
    if (record == nullptr) continue;
    for (const FeedTable& table : record->tables) {
      FeedDetail::Table& sum = sums[TargetOf(table)];
      // A table with several topics is listed once for each.
      const FeedDetail::Table own = std::exchange(detail.tables[shard][table.id], {});
      sum.flow.messages += own.flow.messages;
      sum.flow.messages_per_second += own.flow.messages_per_second;
      if (own.scan) sum.scan = sum.scan.value_or(ScanExtent()) += *own.scan;
    }
  }
  return sums;
}

// A source names a table in trouble as its own SQL would.
std::string TargetOf(const TableTrouble& trouble) {
  const Result<Targets> named = ParseTargets(trouble.table);
  const std::vector<std::string> parts =
      named && named->items.size() == 1 ? named->items[0].name.parts : std::vector{trouble.table};
  return web::TargetOf(parts.size() > 1 ? parts.end()[-2] : "public", parts.back());
}

}  // namespace

std::string TargetOf(const std::string& schema, const std::string& table) {
  // At a target's start, these words are not names.
  constexpr std::array kKeywords{"for", "into", "table", "with"};
  return SpellName(schema, std::ranges::count(kKeywords, schema) != 0) + "." +
         SpellName(table, false);
}

Json ListJson(const std::vector<JobView>& jobs, const History& history) {
  Json list = Json::array();
  for (const JobView& job : jobs) list.push_back(Summary(job, history.Last(job.id, kListedPoints)));
  return {{"jobs", std::move(list)}};
}

Json JobJson(const JobView& job, const History& history, const Meters& meters) {
  const std::vector<HistoryPoint> points = history.Last(job.id);
  Json json = Summary(job, points);
  AddStatement(job, json);
  json["stages"] = Stages(points);
  Json& spans = json["spans"] = Json::array();
  for (const ShardView& shard : job.shards) AddSpans(job, shard, spans);
  if (job.shards.empty() && job.lag()) AddSpans(job, {job.record, {}, job.worker}, spans);
  const FeedDetail detail = meters.DetailOf(job.id);
  Json& sample = json["sample"] = Json::array();
  for (const auto& [at, topic, key, value] : detail.sample)
    sample.push_back({{"time", Time(at)}, {"topic", topic}, {"key", key}, {"value", value}});
  Json& letters = json["last_dead_letters"] = Json::array();
  for (const auto& [at, topic, key, reason] : detail.dead_letters)
    letters.push_back({{"time", Time(at)}, {"topic", topic}, {"key", key}, {"reason", reason}});
  return json;
}

Json JobTablesJson(const JobView& job, const Meters& meters) {
  const FeedDetail detail = meters.DetailOf(job.id);
  // Another worker may have the figures.
  const bool is_measured = !detail.tables.empty();
  const Health health = HealthOf(job);
  std::map<std::string, Error> troubles;
  for (const TableTrouble& trouble : job.activity.tables_in_trouble)
    troubles.emplace(TargetOf(trouble), trouble.error);
  Json tables = Json::array();
  for (const auto& [name, table] : SumByName(job, detail)) {
    const auto trouble = troubles.find(name);
    Json state = table.flow.messages_per_second > 0 ? "moving" : "idle";
    if (!is_measured) state = nullptr;
    if (table.scan) state = "scanning";
    if (trouble != troubles.end()) state = "waiting";
    if (health.stalled_at) state = "stalled";
    if (job.record->state != JobState::kRunning) state = "stopped";
    tables.push_back({{"table", name},
                      {"state", state},
                      {"trouble", trouble == troubles.end() ? Json() : ErrorJson(trouble->second)},
                      {"messages", is_measured ? Json(table.flow.messages) : Json()},
                      {"messages_per_second",
                       is_measured ? Json(Rounded(table.flow.messages_per_second)) : Json()},
                      {"scan_progress", table.scan ? Json(Rounded(table.scan->share())) : Json()}});
  }
  return {{"tables", std::move(tables)}};
}

}  // namespace tidemark::web
