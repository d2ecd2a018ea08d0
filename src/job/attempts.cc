#include "job/attempts.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/background.h"
#include "base/backoff.h"
#include "base/checksum.h"
#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "feed/commit_protocol.h"
#include "feed/dead_letter.h"
#include "feed/seal.h"
#include "job/outflow.h"
#include "job/renewal.h"

namespace tidemark {
namespace {

// The topics that are known before any row.
std::vector<std::string> TopicsOf(const std::vector<FeedTable>& tables, const SourceSchema& schema,
                                  const FeedOptions& options) {
  std::vector<std::string> topics = schema.partition_topics;
  for (const FeedTable& table : tables) topics.push_back(table.topic);
  if (options.routes_all_rows) topics.clear();
  if (!schema.transaction_topic.empty()) topics.push_back(schema.transaction_topic);
  return topics;
}

constexpr Duration kLastCheckpointGrace = std::chrono::milliseconds(2500);
// An entry in the checkpoint of a scan-only feed. It says that the last attempt showed consumers no
// row, so the scan may start over.
constexpr const char* kBlankEntry = "blank";

std::string_view RosterOf(const Checkpoint& checkpoint) {
  const auto found = checkpoint.source_state.find(kRosterEntry);
  return found == checkpoint.source_state.end() ? std::string_view() : found->second;
}

Status ClaimAndRecover(const JobSpec& spec, Sink& sink, JobRecord& record,
                       const std::stop_token& stop) {
  TM_TRY(spec.ClaimSink(record.destination, sink.Destination()));
  return RecoverCheckpoint(sink, record.feed_id, record.seal, record.checkpoint, stop);
}

class Attempts {
 public:
  Attempts(const JobSpec& spec, JobContext& context, const std::function<Status()>& on_created,
           std::stop_token stop)
      : spec_(spec),
        context_(context),
        on_created_(on_created),
        stop_(std::move(stop)),
        started_(spec.kind == JobKind::kServed && context.saved.record()->exists_at_source()) {
    const Options& options = spec.options;
    context.learned = std::make_shared<LearnedLimits>();
    context.meter.Begin({context.job_id, options.job.shard, options.job.metrics_label,
                         options.feed.checkpoint_interval,
                         options.feed.resolved && !options.feed.is_sharded,
                         &context.scan_progress});
    const auto record = context.saved.record();
    context.meter.Recall(record->delivered_at, record->dead_letter_at);
  }
  ~Attempts() { context_.meter.End(); }

  JobEnd Run() {
    if (HasBrokenScan()) return {BrokenScan({"its last run has ended early"}), true};
    while (true) {
      Renew();
      Status status = Contained([this] { return WatchedAttempt(); });
      if (!status && status.error().kind == ErrorKind::kHandedOver) return {{}, true};
      if (!status && status.error().kind == ErrorKind::kRecycle) {
        malloc_trim(0);
        is_recycled_ = true;
        continue;
      }
      if (!status && !status.error().stopped() && HasBrokenScan()) {
        return {BrokenScan(status.error()), true};
      }
      // The sink may have refused an old secret, whose file already has the new one.
      if (!status && status.error().is_permanent() && MayRestart() &&
          (Renew() || GoBack(status.error())))
        continue;
      if (status || status.error().retry != Retry::kWithBackoff ||
          !(started_ || context_.retries_from_start)) {
        return {std::move(status), started_};
      }
      Error& error = status.error();
      if (!spec_.is_durable()) {
        error.remedy =
            "this feed keeps no state, so it cannot go on without a gap; tidemark run, "
            "or a job with INTO, can";
        return {error, true};
      }
      context_.trouble.Note(error);
      context_.meter.NoteRetry();
      const Duration pause = backoff_.Next();
      LogWarning(
          error.In(fmt::format("{}retrying in {:.1f}s",
                               error.kind == ErrorKind::kDiskFull ? "paused by a full disk, " : "",
                               std::chrono::duration<double>(pause).count())));
      if (!context_.sleep(pause, stop_)) return {Stopped(), true};
    }
  }

 private:
  bool HasBrokenScan() const {
    const auto record = context_.saved.record();
    return spec_.options.job.can_leave_partial_scan && spec_.is_durable() &&
           record->exists_at_source() && record->checkpoint.frontier.is_zero() &&
           !record->checkpoint.source_state.contains(kBlankEntry);
  }

  static Error BrokenScan(const Error& reason) {
    return {
        "the scan is incomplete, and its snapshot is gone: " + reason.cause,
        fmt::format("remove what the feed has sent, end it with tidemark drop or CANCEL JOB, and "
                    "create it again{}",
                    reason.kind == ErrorKind::kUnfitRow ? ", with dead_letter='URI'" : ""),
        Retry::kNever};
  }

  // Whether the feed can stop and go on without a loss.
  bool MayRestart() const {
    return spec_.origin && spec_.is_durable() && !spec_.options.job.reads_one_snapshot;
  }

  bool Renew() {
    std::optional<JobSpec> fresh = Renewed(spec_);
    if (!fresh) return false;
    LogInfo("a file or an external connection has changed, and the feed goes on with it");
    if (!former_spec_) former_spec_ = spec_;
    spec_ = *std::move(fresh);
    return true;
  }

  // Returns to the spec from before a renewal. That a new secret, such as a certificate, is
  // unusable shows only when the sink is opened.
  bool GoBack(const Error& error) {
    if (!former_spec_ || !former_spec_->origin->filled.status) return false;
    spec_ = KeepFormer(*std::exchange(former_spec_, std::nullopt), spec_.origin->filled, error);
    return true;
  }

  Status TakeUp(Sink& sink, JobRecord& record, const std::stop_token& stop) {
    former_spec_.reset();
    return ClaimAndRecover(spec_, sink, record, stop);
  }

  Status WatchedAttempt() {
    ChildStop attempt(stop_);
    const std::jthread watcher = MayRestart() ? WatchForRenewal(spec_, attempt) : std::jthread();
    Status status = Attempt(attempt.token());
    if (status || !status.error().stopped() || stop_.stop_requested() ||
        !attempt.token().stop_requested()) {
      return status;
    }
    return Error{"it has new secrets", "", Retry::kWithBackoff, ErrorKind::kRecycle};
  }

  Status Attempt(const std::stop_token& stop) {
    JobRecord seen = *context_.saved.record();
    seen.checkpoint.source_state.erase(kBlankEntry);
    const Checkpoint& from = seen.checkpoint;
    if (spec_.options.job.reads_one_snapshot && !from.frontier.is_zero()) return {};
    // This and the source outlive the sink, which holds their schemas and table versions.
    EncoderFactory make_encoder;
    FeedMeter& meter = context_.meter;
    meter.Enter(Stage::kSource);
    // A checkpoint that the sink keeps is the one to prepare from, so both are reached at once.
    Background<std::unique_ptr<Sink>> reaching;
    if (spec_.options.job.keeps_checkpoints)
      reaching.Start(
          [this](const std::stop_token& token) { return context_.ReachSink(spec_, token); });
    TM_ASSIGN(const auto source, context_.Connect(spec_, seen, !started_, stop));
    std::unique_ptr<Sink> sink;
    if (reaching.is_busy()) {
      meter.Enter(Stage::kSink);
      TM_ASSIGN(sink, reaching.Await(stop));
      TM_TRY(TakeUp(*sink, seen, stop));
      meter.Enter(Stage::kSource);
    }
    TM_TRY(TakeUpRules(*source, seen, stop));
    TM_ASSIGN(const std::vector<FeedTable> tables, source->Prepare(from, stop));
    SinkRun run{.feed_id = seen.feed_id, .epoch = seen.epoch + 1, .is_durable = spec_.is_durable()};
    TM_ASSIGN(run.source, source->Describe());
    run.topics = TopicsOf(tables, run.source, spec_.options.feed);
    meter.Enter(Stage::kEncoder);
    if (!seen.exists_at_source()) {
      TM_TRY(CheckRulesFit(spec_.options.source.rules, run.source.tables));
      TM_TRY(CheckExclusions(spec_.statement.targets, run.source));
    }
    run.source.tables = OutputsOf(run.source.tables);
    const FeedIdentity identity{JobIdOf(seen), seen.source, run.source.version};
    TM_ASSIGN(make_encoder, OpenEncoding(spec_.options.encoder, identity, run.source.tables, stop));
    source->WarmUp();
    meter.Enter(Stage::kSink);
    if (sink == nullptr) {
      TM_ASSIGN(sink, context_.ReachSink(spec_, stop));
      TM_TRY(TakeUp(*sink, seen, stop));
    }
    // The source gets only the output's checksum, since its other users may read the claim.
    if (const std::string output = sink->ExclusiveOutput(); !output.empty()) {
      TM_TRY(source->ClaimOutput(fmt::format("{:08x}", Crc32(output))));
    }
    run.make_encoder = make_encoder;
    TM_TRY(sink->Start(run, stop));
    source->SetTopicsRemovedWhole(sink->TopicsRemovedWhole());
    source->SetCopyReader(sink->MakeCopyReader());
    run.source = {};  // The schema is large if there are many tables.
    meter.Enter(Stage::kCheckpoint);
    // This also saves a new feed's id, which names all that the feed is about to create.
    TM_TRY(context_.saved.Update([&](JobRecord& record) {
      record.epoch = run.epoch;
      record.started = record.modified = Timestamp::Now();
      record.source = seen.source;
      record.destination = seen.destination;
      record.seal = seen.seal;
      record.tables = tables;
      record.checkpoint = from;
      return Status();
    }));

    meter.Enter(Stage::kSource);
    if (seen.exists_at_source() && !std::exchange(is_recycled_, false)) {
      started_ = true;
      LogInfo("resuming {} {}", Subject(),
              from.frontier.is_zero() ? "from its start" : "after " + from.frontier.ToReadable());
    }
    FeedLimits limits{.buffer = context_.budgets.buffer(),
                      .aggregators = std::clamp(std::thread::hardware_concurrency(), 2U, 4U),
                      .stop_grace = kLastCheckpointGrace,
                      .meter = &meter};
    if (spec_.is_durable()) limits.recycler.emplace(tables.size());
    limits.buffer.on_full = JobContext::Reporter(context_.trouble);
    FeedOptions options = spec_.options.feed;
    options.created = seen.created;
    options.seal = seen.seal;
    Status status = context_.run_feed(options, limits, from, *source, make_encoder, *sink,
                                      std::bind_front(&Attempts::Save, this, source.get()), stop);
    context_.table_status.ForgetTroubles();
    if (!status && HasBrokenScan() && !sink->has_shown_rows()) {
      context_.saved.Force(
          [](JobRecord& record) { record.checkpoint.source_state[kBlankEntry] = "1"; });
    }
    return status;
  }

  // A hash_key from a variable, and under tidemark run a filter, can change with no ALTER.
  Status TakeUpRules(Source& source, JobRecord& record, const std::stop_token& stop) {
    const SourceOptions& options = spec_.options.source;
    if (spec_.options.job.keeps_checkpoints && record.seal.empty() &&
        StatedRules{spec_.statement.targets, options.rules}.any()) {
      record.seal = MakeSealKey();
    }
    if (!Rulebook::IsOutdated(record.checkpoint.source_state, options.rules)) return {};
    if (options.is_scan_only()) {
      return Error{"the scan has begun with another hash_key or filter",
                   "go back to that, or end the feed and create it again"};
    }
    LogInfo("the feed has another hash_key or filter than before");
    TM_ASSIGN(record.checkpoint, source.Retarget(record.checkpoint, {.changes_rules = true}, stop));
    return {};
  }

  // Names the feed in a log line. The log's context already names the shard.
  std::string Subject() const {
    return spec_.options.job.is_sharded ? "its part" : "feed " + context_.saved.record()->feed_id;
  }

  // A feed outside a server has no job id, so it gets a number made from its feed id.
  std::string JobIdOf(const JobRecord& record) const {
    if (context_.job_id != 0) return std::to_string(context_.job_id);
    return std::to_string(ParseNumber<uint64_t>(record.feed_id.substr(0, 16), 16).value_or(0) / 2);
  }

  // The frontier's SaveCheckpoint.
  Status Save(Source* source, const Checkpoint& checkpoint) {
    const auto before = context_.saved.record();
    context_.meter.Enter(Stage::kCheckpoint);
    std::optional<std::vector<FeedTable>> tables;
    if (before->exists_at_source() && RosterOf(checkpoint) != RosterOf(before->checkpoint)) {
      TM_ASSIGN(tables, source->TablesAt(checkpoint));
    }
    const MeterReading pace = context_.meter.Read();
    TM_TRY(context_.saved.Update([&](JobRecord& record) {
      if (!pace.dead_letter_at.is_zero()) {
        record.dead_letter_at = pace.dead_letter_at;
        record.delivered_at = pace.delivered_at;
      }
      if (tables) record.tables = *std::move(tables);
      record.checkpoint = checkpoint;
      if (record.scanned.is_zero()) record.scanned = checkpoint.frontier;
      return Status();
    }));
    context_.meter.Enter(Stage::kSource);
    if (checkpoint.frontier > before->checkpoint.frontier ||
        checkpoint.ahead != before->checkpoint.ahead ||
        (before->exists_at_source() && context_.database.ReadThrough(checkpoint) >
                                           context_.database.ReadThrough(before->checkpoint))) {
      NoteProgress();
    }
    if (std::exchange(started_, true)) return {};
    LogInfo("started {} at {}", Subject(), checkpoint.start.ToReadable());
    return on_created_ ? on_created_() : Status();
  }

  void NoteProgress() {
    if (!context_.meter.NoteProgress()) return;
    backoff_.Reset();
    context_.trouble.Recover();
  }

  JobSpec spec_;
  std::optional<JobSpec> former_spec_;  // Kept until a renewed spec has reached its sink.
  JobContext& context_;
  const std::function<Status()>& on_created_;
  const std::stop_token stop_;
  bool started_;
  bool is_recycled_ = false;
  Backoff backoff_;
};

Result<std::unique_ptr<Source>> ConnectTo(SourceDatabase& database, const SourceRequest& request,
                                          JobRecord& record, const std::stop_token& stop) {
  std::unique_ptr<Source> source = database.MakeSource(request);
  TM_ASSIGN(const std::string identity, source->Connect(stop));
  TM_TRY(Claim("source", record.source, identity));
  return source;
}

}  // namespace

Activity JobContext::activity() const {
  Activity activity{.trouble = trouble.last(),
                    .start_wait = table_status.start_wait(),
                    .table_warnings = table_status.warnings(),
                    .tables_in_trouble = table_status.troubles(),
                    .memory_bytes = budgets.memory_bytes(),
                    .disk_bytes = budgets.disk_bytes(),
                    .pace = meter.Read()};
  if (const auto extent = scan_progress.extent()) activity.scan = {*extent, scan_progress.rows};
  return activity;
}

OnTransientError JobContext::Reporter(LastTrouble& trouble) {
  return [&trouble, context = LogContext()](const Error& error) {
    SetLogContext(context);
    LogWarning(error);
    trouble.Note(error);
  };
}

Result<std::unique_ptr<Source>> JobContext::Connect(const JobSpec& spec, JobRecord& record,
                                                    bool logs_warnings,
                                                    const std::stop_token& stop) {
  return ConnectTo(
      database.Shard(spec.options.job.shard),
      {record.feed_id, spec.options.source, spec.is_durable(), spec.statement.targets,
       logs_warnings, budgets.transaction(), &scan_progress, &table_status, record.not_before,
       budgets.scans(), spec.kind == JobKind::kServed ? rescans : ListRescans(), job_id},
      record, stop);
}

Result<std::unique_ptr<Sink>> JobContext::ReachSink(const JobSpec& spec,
                                                    const std::stop_token& stop) {
  const SinkContext context{
      spec.options.sink, spec.options.encoder, budgets.sink(), Reporter(trouble), nullptr, learned};
  return spec.dead_letters
             ? OpenWithDeadLetters(spec.sink, *spec.dead_letters, context, meter, stop)
             : spec.sink.open(spec.sink.uri, context, stop);
}

Result<std::unique_ptr<Sink>> JobContext::OpenSink(const JobSpec& spec, JobRecord& record,
                                                   const std::stop_token& stop) {
  TM_ASSIGN(auto sink, ReachSink(spec, stop));
  TM_TRY(ClaimAndRecover(spec, *sink, record, stop));
  return sink;
}

JobEnd RunAttempts(const JobSpec& spec, JobContext& context,
                   const std::function<Status()>& on_created, const std::stop_token& stop) {
  return Attempts(spec, context, on_created, stop).Run();
}

Status DropAtSource(SourceDatabase& database, JobRecord record, bool is_durable, bool is_leased,
                    const std::stop_token& stop) {
  if (record.epoch == 0) return {};
  TM_ASSIGN(SourceOptions options, SourceOptionsToDrop(record.fixed_options));
  options.needs.fencing = is_leased;
  TM_ASSIGN(const auto source,
            ConnectTo(database, {record.feed_id, options, is_durable}, record, stop));
  return source->Drop(stop);
}

}  // namespace tidemark
