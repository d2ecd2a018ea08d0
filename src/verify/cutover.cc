#include "verify/cutover.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/log.h"
#include "base/wait.h"
#include "job/budgets.h"
#include "job/health.h"
#include "job/renewal.h"
#include "verify/audit.h"
#include "verify/database.h"

namespace tidemark::verify {
namespace {

using namespace std::chrono_literals;

// The source counts as at rest once it has had no write for this long.
constexpr Duration kRestTime = 1s;
// How long a feed may be in trouble, or stand still when it should have nothing to do.
constexpr Duration kStallMax = 30s;

constexpr const char* kWritesGoOn = "the source is still written to; stop the application first";

class Cutover {
 public:
  Cutover(std::string address, const ViewJob& view, std::shared_ptr<const JobSpec> spec,
          pg::Connection source, Handover& handover, std::stop_token stop)
      : address_(std::move(address)),
        view_(view),
        spec_(std::move(spec)),
        source_(std::move(source)),
        handover_(handover),
        stop_(std::move(stop)) {}

  Result<CutoverOutcome> Run() {
    TM_ASSIGN(const int64_t writes, AwaitPresent(kForever));
    TM_ASSIGN(tables_, ListTables(source_, *spec_));
    TM_TRY(Sleep(kRestTime, stop_));
    TM_TRY(CheckAtRest(writes));
    if (!outcome_.obstacles.empty()) return outcome_;

    const Original original = OriginalOf(source_, *spec_, tables_);
    LogInfo("cutover: completing the schema, and comparing the rows");
    TM_ASSIGN(outcome_.obstacles, handover_.Complete(original));
    if (outcome_.obstacles.empty()) TM_TRY(CompareRows());
    TM_TRY(CheckAtRest(writes));
    if (outcome_.obstacles.empty()) {
      TM_ASSIGN(auto obstacles, handover_.Finish(original, [&]() -> Result<int64_t> {
        TM_ASSIGN(outcome_.uncopied, handover_.ListUncopied(original));
        TM_TRY(CheckAtRest(writes));
        return outcome_.obstacles.empty() ? writes : -1;
      }));
      if (outcome_.obstacles.empty()) outcome_.obstacles = std::move(obstacles);
    }
    if (!outcome_.obstacles.empty()) return outcome_;
    Status ended = AwaitEnd();
    if (ended) ended = handover_.Clear();
    if (!ended)
      return ended.error().In("the copy has been cut over, but its feed has not ended cleanly");
    return outcome_;
  }

 private:
  // Waits until the copy has all that the source has committed, and returns its count of writes.
  Result<int64_t> AwaitPresent(Duration patience) {
    TM_ASSIGN(const Handover::Progress first, handover_.ReadProgress());
    TM_ASSIGN(Timestamp now, source_.ServerTime());
    now = std::max(now, first.resolved.Next());  // The source's clock may have been set back.
    const Instant start = MonotonicNow();
    for (Instant healthy_at = start;;) {
      TM_ASSIGN(const Handover::Progress progress, handover_.ReadProgress());
      if (progress.resolved >= now) return progress.writes;
      TM_ASSIGN(const JobView job, view_());
      const Activity& activity = job.activity;
      if (activity.current_error() == nullptr && activity.tables_in_trouble.empty())
        healthy_at = MonotonicNow();
      if (job.record->state != JobState::kRunning || MonotonicNow() > healthy_at + kStallMax ||
          MonotonicNow() - start > patience) {
        return Error{fmt::format("the copy is not complete, and its feed is {}: {}", job.Status(),
                                 RunningStatus(job, HealthOf(job))),
                     "get it moving, stop the writes, and try again"};
      }
      TM_TRY(Sleep(20ms, stop_));
    }
  }

  Status CheckAtRest(int64_t writes) {
    std::vector<pg::Oid> roots;
    roots.reserve(tables_.size());
    for (const TableVersion& table : tables_) roots.push_back(table.table_id);
    TM_ASSIGN(const pg::Rows writers, source_.Query(R"(
        SELECT DISTINCT coalesce('process ' || pid, 'a prepared transaction') FROM pg_locks
        WHERE mode IN ('RowExclusiveLock', 'AccessExclusiveLock')
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND virtualtransaction IN (SELECT virtualtransaction FROM pg_locks WHERE locktype = 'transactionid')
          AND pid IS DISTINCT FROM pg_backend_pid() AND NOT EXISTS (
            SELECT FROM pg_stat_activity a WHERE a.pid = pg_locks.pid AND backend_type = 'autovacuum worker')
          AND (relation = ANY ($1::oid[]) OR pg_partition_root(relation) = ANY ($1::oid[])))",
                                                    {pg::OidArray(roots)}));
    if (writers.size() > 0) {
      outcome_.obstacles = {
          fmt::format("{}: {} has an open write", kWritesGoOn, writers.View(0, 0))};
      return {};
    }
    TM_ASSIGN(const int64_t now, AwaitPresent(kStallMax));
    if (now != writes) outcome_.obstacles = {kWritesGoOn};
    return {};
  }

  Status CompareRows() {
    const Limits limits;
    Monitor memory(limits.memory_bytes / 2);
    Monitor disk(SIZE_MAX);
    const SpillDirectory directory = SpillDirectory::Temporary();
    const Request request{
        .sources = {address_}, .space = {&memory, &disk, &directory}, .spec = spec_.get()};
    const auto note = [this](const std::string& finding) { outcome_.obstacles.push_back(finding); };
    TM_ASSIGN(const Summary summary,
              Verify(request, {note, [](const std::string&) {}}, stop_).summary);
    outcome_.rows = summary.source_rows;
    return {};
  }

  // The feed finds at its next commit that it has been cut over.
  Status AwaitEnd() {
    while (true) {
      TM_ASSIGN(const JobView job, view_());
      if (job.record->has_ended()) return {};
      if (job.record->state != JobState::kRunning)
        return Error{job.record->error.empty() ? "it is paused" : job.record->error,
                     "resume it, and it ends"};
      TM_TRY(Sleep(20ms, stop_));
    }
  }

  const std::string address_;
  const ViewJob& view_;
  const std::shared_ptr<const JobSpec> spec_;
  pg::Connection source_;
  Handover& handover_;
  const std::stop_token stop_;
  std::vector<TableVersion> tables_;
  CutoverOutcome outcome_;
};

}  // namespace

Result<CutoverOutcome> CutOver(const std::string& source, const ViewJob& view,
                               const std::stop_token& stop) {
  TM_ASSIGN(const JobView job, view());
  if (job.spec == nullptr || job.spec->sink.kind.read_tables == nullptr || source.empty() ||
      job.record->shards > 1) {
    return Error{"a cutover ends a mirror of one PostgreSQL database, and this feed is none",
                 "end it with CANCEL JOB or tidemark drop"};
  }
  if (job.record->state != JobState::kRunning || !job.record->is_created()) {
    return Error{fmt::format("the feed is {}", job.Status()), "a cutover needs it running"};
  }
  TM_ASSIGN(pg::Connection connection,
            pg::Connection::Open(source, pg::Connection::Mode::kSql, stop));
  const auto spec = std::make_shared<const JobSpec>(Renewed(*job.spec).value_or(*job.spec));
  TM_ASSIGN(const auto copy, spec->sink.ReadTables(stop));
  TM_ASSIGN(const auto handover, copy->BeginHandover(job.record->feed_id));
  return Cutover(source, view, spec, std::move(connection), *handover, stop).Run();
}

}  // namespace tidemark::verify
