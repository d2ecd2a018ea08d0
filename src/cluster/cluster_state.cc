#include "cluster/cluster_state.h"

#include "base/text.h"
#include "cluster/keys.h"

namespace tidemark::cluster {
namespace {

// For each key that starts with `prefix`, calls `visit` with the rest of the key and its value.
template <typename Visit>
void ForEach(const Entries& entries, std::string_view prefix, Visit visit) {
  for (auto entry = entries.lower_bound(prefix);
       entry != entries.end() && entry->first.starts_with(prefix); ++entry) {
    visit(entry->first.substr(prefix.size()), entry->second);
  }
}

}  // namespace

ClusterState ClusterState::Of(const Entries& entries) {
  ClusterState cluster;
  ForEach(entries, keys::kWorkers, [&](const std::string& id, const Stored& stored) {
    if (const auto info = Parse<WorkerInfo>(stored.value))
      cluster.workers[id] = {*info, stored.created};
  });
  ForEach(entries, keys::kJobs, [&](const std::string& number, const Stored& stored) {
    // A job whose summary is damaged still gets an owner, which then goes by the job's record.
    if (const auto id = ParseNumber<int64_t>(number))
      cluster.jobs[*id] = {Parse<Summary>(stored.value).value_or(Summary()), stored.modified};
  });
  ForEach(entries, keys::kClaims, [&](const std::string& unit, const Stored& stored) {
    const size_t slash = unit.find('/');
    const auto job = ParseNumber<int64_t>(unit.substr(0, slash));
    const auto shard = ParseNumber<uint32_t>(unit.substr(slash + 1));
    if (job && shard) cluster.claims[{*job, *shard}] = {stored.value, stored.created};
  });
  ForEach(entries, keys::kRequests, [&](const std::string& rest, const Stored& stored) {
    cluster.requests[keys::kRequests + rest] = stored;
  });
  return cluster;
}

}  // namespace tidemark::cluster
