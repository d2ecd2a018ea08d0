#include "cluster/cluster_cache.h"

#include "cluster/keys.h"

namespace tidemark::cluster {
namespace {

const Stored& FindIn(const Entries& entries, const std::string& key) {
  static const Stored nothing;
  const auto found = entries.find(key);
  return found == entries.end() ? nothing : found->second;
}

Result<std::shared_ptr<const JobRecord>> OpenRecord(const ValueCodec& codec, UnitId unit,
                                                    std::string_view encoded_start,
                                                    std::string_view encoded_rest) {
  TM_ASSIGN(const std::string start, codec.Decode(keys::RecordStart(unit), encoded_start));
  TM_ASSIGN(const std::string rest, codec.Decode(keys::RecordRest(unit), encoded_rest));
  TM_ASSIGN(JobRecord record, ParseRecord(start + rest));
  return std::make_shared<const JobRecord>(std::move(record));
}

}  // namespace

void ClusterCache::Refresh() {
  if (const uint64_t version = replica_.version(); std::exchange(version_, version) == version)
    return;
  cluster_ = std::make_shared<ClusterState>(replica_.Read(ClusterState::Of));
  std::erase_if(records_,
                [this](const auto& entry) { return !cluster_->jobs.contains(entry.first.job); });
  std::erase_if(specs_,
                [this](const auto& entry) { return !cluster_->jobs.contains(entry.first); });
  std::erase_if(reports_,
                [this](const auto& entry) { return !cluster_->workers.contains(entry.first); });
}

std::shared_ptr<const ClusterState> ClusterCache::state() {
  const std::lock_guard lock(mutex_);
  Refresh();
  return cluster_;
}

Result<std::shared_ptr<const JobRecord>> ClusterCache::RecordOf(UnitId unit) {
  const std::lock_guard lock(mutex_);
  auto& [revision, record] = records_[unit];
  std::string start;
  std::string rest;
  const bool has_changed = replica_.Read([&, &known = revision](const Entries& entries) {
    const Stored& first = FindIn(entries, keys::RecordStart(unit));
    const Stored& second = FindIn(entries, keys::RecordRest(unit));
    const int64_t newest = std::max(first.modified, second.modified);
    if (std::exchange(known, newest) == newest) return false;
    start = first.value;
    rest = second.value;
    return true;
  });
  if (!has_changed) return record;
  record =
      revision == 0 ? std::shared_ptr<const JobRecord>() : OpenRecord(codec_, unit, start, rest);
  if (!record) record = record.error().In("cannot use " + keys::Record(unit, "") + " in etcd");
  return record;
}

Result<std::shared_ptr<const JobSpec>> ClusterCache::SpecOf(int64_t job, const JobRecord& head) {
  const std::lock_guard lock(mutex_);
  auto& [text, spec] = specs_[job];
  if (spec != nullptr && text == head.statement) return spec;
  TM_ASSIGN(CreateChangefeed statement, ParseStoredChangefeed(head.statement));
  TM_ASSIGN(JobSpec checked, specify_(std::move(statement)));
  text = head.statement;
  return spec = std::make_shared<const JobSpec>(std::move(checked));
}

const Report& ClusterCache::ReportOf(const std::string& worker) {
  Parsed<Report>& report = reports_[worker];
  const std::string key = keys::Report(worker);
  if (replica_.Read([&](const Entries& entries) { return FindIn(entries, key).modified; }) !=
      report.revision) {
    const Stored stored = replica_.Find(key);
    report = {stored.modified,
              Parse<Report>(codec_.Decode(key, stored.value).value_or("")).value_or(Report())};
  }
  return report.value;
}

// Reads the record last, so that it is no older than the report.
Result<ShardView> ClusterCache::ViewOf(UnitId unit) {
  ShardView view;
  std::unique_lock lock(mutex_);
  Refresh();
  if (const auto claim = cluster_->claims.find(unit); claim != cluster_->claims.end()) {
    const Report& report = ReportOf(claim->second.worker);
    if (const auto found = report.find(unit.ToString()); found != report.end())
      view.activity = found->second;
    const auto worker = cluster_->workers.find(claim->second.worker);
    if (worker != cluster_->workers.end()) view.worker = worker->second.address;
  }
  lock.unlock();
  TM_ASSIGN(view.record, RecordOf(unit));
  return view;
}

}  // namespace tidemark::cluster
