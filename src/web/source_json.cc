#include "web/source_json.h"

#include <algorithm>

#include "web/job_json.h"

namespace tidemark::web {
namespace {

Json PositionJson(const JobView& job, uint32_t shard, SourceDatabase& database) {
  const auto record = job.RecordOf(shard);
  return {{"job_id", job.id},
          {"position", record ? Time(database.ReadThrough(record->checkpoint)) : Json()}};
}

Json CaptureJson(const CaptureView& capture, const std::vector<JobView>& jobs,
                 SourceDatabase& database) {
  Json feeds = Json::array();
  for (const JobView& job : jobs) {
    if (std::ranges::count(capture.jobs, job.id) != 0 &&
        capture.shard < std::max<size_t>(job.shards.size(), 1)) {
      feeds.push_back(PositionJson(job, capture.shard, database));
    }
  }
  return {{"slot_name", capture.hold},
          {"publication", capture.publication},
          {"shard", capture.shard},
          {"status", capture.Status()},
          {"error", capture.trouble ? ErrorJson(*capture.trouble) : Json()},
          {"log_bytes", capture.log_bytes},
          {"held_log_bytes", capture.held_bytes},
          {"held_by", capture.holder == 0 ? Json() : Json(capture.holder)},
          {"oldest", Time(capture.oldest)},
          {"newest", Time(capture.newest)},
          {"slot_lag_bytes", OrNull(capture.lag_bytes)},
          {"feeds", std::move(feeds)}};
}

}  // namespace

Json SourceJson(server::Instance& instance, const std::vector<JobView>& jobs) {
  SourceDatabase& database = instance.database();
  Json json{{"kind", database.traits().name},
            {"addresses", Json::array()},
            {"retention_seconds", RoundedSeconds(instance.retention().count())},
            {"log_bytes", instance.budgets().log().used_bytes()},
            {"log_bytes_max", instance.budgets().log().limit_bytes()},
            {"captures", Json::array()},
            {"store_feeds", nullptr}};
  for (const CaptureView& capture : instance.captures())
    json["captures"].push_back(CaptureJson(capture, jobs, database));
  if (instance.store() == nullptr) {
    for (uint32_t shard = 0; shard < database.shards(); ++shard)
      json["addresses"].push_back(database.Shard(shard).Address());
    return json;
  }
  Json& feeds = json["store_feeds"] = Json::array();
  for (const JobView& job : jobs) {
    if (job.record->is_controllable()) feeds.push_back(PositionJson(job, 0, database));
  }
  return json;
}

Json InventoryJson(Inventory inventory) {
  std::ranges::sort(inventory.tables, {}, &Inventory::Table::path);
  Json tables = Json::array();
  for (const auto& [path, bytes, rows, columns, problems] : inventory.tables) {
    Json listed = Json::array();
    for (const auto& [name, type, is_key] : columns)
      listed.push_back({{"name", SpellName(name, false)}, {"type", type}, {"is_key", is_key}});
    tables.push_back({{"table", TargetOf(path.schema, path.name)},
                      {"bytes", bytes},
                      {"rows", OrNull(rows)},
                      {"columns", std::move(listed)},
                      {"problems", ErrorsJson(problems)}});
  }
  return {{"problems", ErrorsJson(inventory.problems)}, {"tables", std::move(tables)}};
}

}  // namespace tidemark::web
