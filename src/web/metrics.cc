#include "web/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <algorithm>
#include <limits>
#include <map>

#include "job/health.h"

namespace tidemark::web {
namespace {

using prometheus::ClientMetric;
using prometheus::MetricType;
using Labels = std::vector<ClientMetric::Label>;

// The present state of the jobs with one metrics_label, and the totals of that label's feeds.
struct Scope {
  LabelTotals totals;
  Duration behind{};
  int64_t oldest_checkpoint = 0;
  size_t scanning = 0;
  size_t paused = 0;

  void Add(const JobView& job) {
    if (job.Status() == "paused") ++paused;
    if (job.record->state != JobState::kRunning || !job.record->is_created()) return;
    if (job.activity.scan) ++scanning;
    const int64_t frontier = job.frontier().wall_nanos;
    if (frontier == 0) return;
    behind = std::max(behind, job.lag().value_or(Duration()));
    oldest_checkpoint = oldest_checkpoint == 0 ? frontier : std::min(oldest_checkpoint, frontier);
  }
};

// Scopes by metrics_label. The total over all of them has the empty name, and is shown without a
// label.
using Scopes = std::map<std::string, Scope>;

Scopes ScopesOf(const Meters& meters, const std::vector<JobView>& jobs) {
  Scopes scopes{{"", {}}};
  for (const auto& [label, totals] : meters.Totals()) {
    scopes[label].totals = totals;
    scopes[""].totals += totals;
  }
  for (const JobView& job : jobs) {
    if (job.spec == nullptr || job.record->released) continue;
    scopes[job.spec->options.job.metrics_label].Add(job);
    scopes[""].Add(job);
  }
  return scopes;
}

Labels LabelsOf(const std::string& scope) {
  return scope.empty() ? Labels() : Labels{{"scope", scope}};
}

Labels LabelsOf(const JobView& job) {
  Labels labels{{"job_id", std::to_string(job.id)}};
  if (job.spec != nullptr) labels.push_back({"scope", job.spec->options.job.metrics_label});
  if (!job.name().empty()) labels.push_back({"name", job.name()});
  return labels;
}

// Builds the page of metrics. Each series belongs to the family that was begun last.
class Page {
 public:
  Page& Family(MetricType type, const char* name, const char* help) {
    families_.push_back({name, help, type});
    return *this;
  }
  Page& Gauge(const char* name, const char* help) { return Family(MetricType::Gauge, name, help); }
  Page& Counter(const char* name, const char* help) {
    return Family(MetricType::Counter, name, help);
  }

  template <typename Number>
  ClientMetric& Add(Number value, Labels labels = {}) {
    ClientMetric& metric = families_.back().metric.emplace_back();
    metric.label = std::move(labels);
    metric.gauge.value = metric.counter.value = static_cast<double>(value);
    return metric;
  }

  template <typename Read>
  void ByScope(const Scopes& scopes, Read read) {
    for (const auto& [name, scope] : scopes) Add(read(scope), LabelsOf(name));
  }

  // Adds a series for each job for which `read` returns a value.
  template <typename Read>
  void ByJob(const std::vector<JobView>& jobs, Read read) {
    for (const JobView& job : jobs) {
      if (job.spec == nullptr || job.record->released) continue;
      if (const std::optional<double> value = read(job)) Add(*value, LabelsOf(job));
    }
  }

  std::string Text() const { return prometheus::TextSerializer().Serialize(families_); }

 private:
  std::vector<prometheus::MetricFamily> families_;
};

ClientMetric::Histogram LatenciesOf(const LabelTotals& totals) {
  ClientMetric::Histogram histogram{.sample_sum = totals.latency_seconds * 1e9};
  for (size_t bucket = 0; bucket < totals.latencies.size(); ++bucket) {
    histogram.sample_count += totals.latencies[bucket];
    histogram.bucket.push_back(
        {histogram.sample_count, bucket < kLatencyBounds.size()
                                     ? std::round(kLatencyBounds[bucket] * 1e9)
                                     : std::numeric_limits<double>::infinity()});
  }
  return histogram;
}

void AddCockroachMetrics(Page& page, const Scopes& scopes) {
  using Each = const Scope&;
  page.Gauge("changefeed_max_behind_nanos", "The largest age of a running job's checkpoint")
      .ByScope(scopes, [](Each scope) { return scope.behind.count(); });
  page.Gauge("changefeed_checkpoint_progress", "The oldest such checkpoint, in Unix nanoseconds")
      .ByScope(scopes, [](Each scope) { return scope.oldest_checkpoint; });
  page.Gauge("changefeed_running", "Feeds that run, with or without a job")
      .ByScope(scopes, [](Each scope) { return scope.totals.running; });
  page.Gauge("changefeed_backfill_count", "Jobs that are scanning").ByScope(scopes, [](Each scope) {
    return scope.scanning;
  });
  page.Gauge("jobs_changefeed_currently_paused", "Jobs that are paused")
      .ByScope(scopes, [](Each scope) { return scope.paused; });
  page.Counter("changefeed_emitted_messages", "Messages that a sink has flushed")
      .ByScope(scopes, [](Each scope) { return scope.totals.flow.messages; });
  page.Counter("changefeed_emitted_bytes", "Their bytes, before compression")
      .ByScope(scopes, [](Each scope) { return scope.totals.flow.bytes; });
  page.Counter("changefeed_error_retries", "Restarts after a passing fault")
      .ByScope(scopes, [](Each scope) { return scope.totals.flow.retries; });
  page.Counter("changefeed_failures", "Jobs that have failed, or were given up")
      .ByScope(scopes, [](Each scope) { return scope.totals.failures; });
  page.Family(MetricType::Histogram, "changefeed_commit_latency",
              "Nanoseconds from a change's commit to the flush that confirms it");
  for (const auto& [name, scope] : scopes)
    page.Add(0, LabelsOf(name)).histogram = LatenciesOf(scope.totals);
}

void AddFlowMetrics(Page& page, const Scopes& scopes) {
  page.Counter("tidemark_dead_letters_total", "Rows that have gone to the dead letters")
      .ByScope(scopes, [](const Scope& scope) { return scope.totals.flow.dead_letters; });
  page.Counter("tidemark_blocked_seconds_total", "Time that delivery has waited for each stage");
  for (const auto& [name, scope] : scopes) {
    for (size_t stage = 0; stage < kStageNames.size(); ++stage) {
      Labels labels = LabelsOf(name);
      labels.push_back({"stage", std::string(kStageNames[stage])});
      page.Add(static_cast<double>(scope.totals.flow.waited_nanos[stage]) / 1e9, std::move(labels));
    }
  }
}

void AddJobMetrics(Page& page, const std::vector<JobView>& jobs) {
  using Each = const JobView&;
  using Value = std::optional<double>;
  page.Gauge("tidemark_jobs", "Jobs that have not ended, by status");
  for (const char* status :
       {"pending", "running", "pause-requested", "paused", "failed", "cancel-requested"}) {
    page.Add(std::ranges::count(jobs, status, &JobView::Status), {{"status", status}});
  }
  std::map<int64_t, Health> healths;
  for (const JobView& job : jobs) healths[job.id] = HealthOf(job);
  page.Gauge("tidemark_job_stalled", "1 if the job has stalled").ByJob(jobs, [&](Each job) {
    return healths[job.id].state == Health::State::kStalled;
  });
  page.Gauge("tidemark_job_health", "1 for the state that the job is in, and 0 for the others");
  for (const JobView& job : jobs) {
    const Health& health = healths[job.id];
    if (job.record->released && health.concerns.empty()) continue;
    for (const std::string_view state : Health::kStateNames) {
      Labels labels = LabelsOf(job);
      labels.push_back({"state", std::string(state)});
      page.Add(state == health.name(), std::move(labels));
    }
  }
  page.Gauge("tidemark_job_lag_seconds", "The age of its checkpoint, or of its scan")
      .ByJob(jobs, [](Each job) {
        return job.lag() ? Value(std::chrono::duration<double>(*job.lag()).count()) : Value();
      });
  page.Gauge("tidemark_job_retained_wal_bytes", "The log that its slot keeps")
      .ByJob(jobs, [](Each job) { return job.activity.wal_bytes; });
  page.Gauge("tidemark_job_held_log_bytes", "What it holds of the change log")
      .ByJob(jobs, [](Each job) { return job.activity.log_bytes; });
  page.Gauge("tidemark_job_scan_progress_ratio", "During a scan, the share that is done")
      .ByJob(jobs,
             [](Each job) { return job.activity.scan ? job.activity.scan->share() : Value(); });
  page.Gauge("tidemark_job_waiting_tables", "Its tables that are in trouble")
      .ByJob(jobs, [](Each job) { return job.activity.tables_in_trouble.size(); });
  page.Gauge("tidemark_job_memory_bytes", "Its part of --max-memory").ByJob(jobs, [](Each job) {
    return job.activity.memory_bytes;
  });
  page.Gauge("tidemark_job_disk_bytes", "Its part of --max-disk").ByJob(jobs, [](Each job) {
    return job.activity.disk_bytes;
  });
}

void AddCaptureMetrics(Page& page, const std::vector<CaptureView>& captures) {
  using Each = const CaptureView&;
  using Value = std::optional<double>;
  const auto add = [&](const char* name, const char* help, auto read) {
    page.Gauge(name, help);
    for (const CaptureView& capture : captures) {
      if (const Value value = read(capture)) page.Add(*value, {{"slot", capture.hold}});
    }
  };
  add("tidemark_capture_running", "1 while the capture reads its slot, and its log has room",
      [](Each capture) { return capture.Status() == "running" ? 1 : 0; });
  add("tidemark_capture_log_bytes", "The size of its change log",
      [](Each capture) { return capture.log_bytes; });
  add("tidemark_capture_held_log_bytes", "The part that some feed has not checkpointed",
      [](Each capture) { return capture.held_bytes; });
  add("tidemark_capture_oldest_timestamp_seconds", "The oldest time that its log reaches",
      [](Each capture) {
        return capture.oldest.is_zero() ? Value()
                                        : static_cast<double>(capture.oldest.wall_nanos) / 1e9;
      });
  add("tidemark_capture_slot_lag_bytes", "How far its slot is behind the end of the server's log",
      [](Each capture) { return capture.lag_bytes; });
}

void AddProcessMetrics(Page& page, const Budgets& budgets, ProcessState process) {
  page.Gauge("tidemark_monitor_used_bytes", "What feeds hold of each budget");
  page.Add(budgets.memory().used_bytes(), {{"monitor", "memory"}});
  page.Add(budgets.disk().used_bytes(), {{"monitor", "disk"}});
  page.Add(budgets.log().used_bytes(), {{"monitor", "log"}});
  page.Gauge("tidemark_monitor_limit_bytes", "--max-memory, --max-disk and --max-log");
  page.Add(budgets.memory().limit_bytes(), {{"monitor", "memory"}});
  page.Add(budgets.disk().limit_bytes(), {{"monitor", "disk"}});
  page.Add(budgets.log().limit_bytes(), {{"monitor", "log"}});
  page.Gauge("tidemark_ready", "1 while /readyz succeeds").Add(process.is_ready);
  page.Gauge("tidemark_feeds_not_as_declared",
             "Feeds that were not as --feeds has them, at the start")
      .Add(process.undeclared);
  page.Gauge("tidemark_build_info", "Always 1").Add(1, {{"version", TIDEMARK_VERSION}});
}

}  // namespace

std::string RenderMetrics(const Budgets& budgets, const std::vector<JobView>& jobs,
                          const std::vector<CaptureView>& captures, ProcessState process) {
  Page page;
  const Scopes scopes = ScopesOf(budgets.meters(), jobs);
  AddCockroachMetrics(page, scopes);
  AddFlowMetrics(page, scopes);
  AddJobMetrics(page, jobs);
  AddCaptureMetrics(page, captures);
  AddProcessMetrics(page, budgets, process);
  return page.Text();
}

}  // namespace tidemark::web
