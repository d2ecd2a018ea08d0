#include "job/renewal.h"

#include "base/contained.h"
#include "base/log.h"

namespace tidemark {
namespace {

constexpr Duration kRenewalCheckInterval = std::chrono::milliseconds(500);

std::optional<FilledFeed> FindChanged(const JobSpec& spec) {
  if (!spec.origin) return std::nullopt;
  Result<FilledFeed> now = Contained([&] { return spec.origin->fill(spec.statement); });
  const FilledFeed& known = spec.origin->filled;
  if (!now || !now->status || (known.status && now->HasValuesOf(known))) return std::nullopt;
  return *std::move(now);
}

}  // namespace

std::optional<JobSpec> Renewed(const JobSpec& spec) {
  std::optional<FilledFeed> changed = FindChanged(spec);
  if (!changed) return std::nullopt;
  Result<JobSpec> fresh = spec.origin->specify(spec.statement);
  if (fresh) return spec.options.job.is_sharded ? fresh->OnShard(spec.options.job.shard) : *fresh;
  return KeepFormer(spec, *std::move(changed), fresh.error());
}

JobSpec KeepFormer(JobSpec spec, FilledFeed refused, const Error& reason) {
  LogWarning(reason.In("the feed keeps its former URIs and secrets"));
  spec.origin->filled = std::move(refused);
  return spec;
}

// A change counts once it has stood for an interval, since a certificate and its key may be written
// one after the other.
std::jthread WatchForRenewal(const JobSpec& spec, ChildStop& attempt) {
  if (!spec.origin) return {};
  return std::jthread([&spec, &attempt](const std::stop_token& stop) {
    for (std::optional<FilledFeed> last; Sleep(kRenewalCheckInterval, stop);) {
      std::optional<FilledFeed> now = FindChanged(spec);
      if (now && last && now->HasValuesOf(*last)) return attempt.Stop();
      last = std::move(now);
    }
  });
}

}  // namespace tidemark
