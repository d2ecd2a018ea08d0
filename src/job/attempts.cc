#include "job/attempts.h"

#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "base/checksum.h"
#include "base/contained.h"
#include "base/log.h"
#include "base/text.h"
#include "feed/dead_letter.h"
#include "job/backoff.h"

namespace tidemark {
namespace {

constexpr Duration kLastCheckpointGrace = std::chrono::milliseconds(2500);
// In the checkpoint of a scan alone: its last attempt has shown no row, so it may start over.
constexpr const char* kBlankEntry = "blank";

// The sink's checkpoint is ahead after interim commits, or a crash between the two saves. Ours
// stands at a tie, since ALTER CHANGEFEED changes it alone.
Status Recover(CheckpointKeeper& keeper, JobRecord& record, const std::stop_token& stop) {
  TM_ASSIGN(const auto stored, keeper.Recover(record.feed_id, stop));
  const auto kept = stored ? ParseCheckpoint(*stored) : Checkpoint();
  if (!kept) return kept.error().In("cannot read the checkpoint in " + keeper.place());
  if (kept->commits > record.checkpoint.commits) record.checkpoint = *kept;
  if (kept->commits == record.checkpoint.commits) return {};
  return Error{stored
                   ? keeper.place() +
                         " has lost changes that it had committed, as after a restore or a failover"
                   : "there is no checkpoint of this feed in " + keeper.place(),
               "go back to the sink that the feed wrote to; or end the feed, remove what it has "
               "sent, and create it again"};
}

std::string_view RosterOf(const Checkpoint& checkpoint) {
  const auto found = checkpoint.source_state.find(kRosterEntry);
  return found == checkpoint.source_state.end() ? std::string_view() : found->second;
}

class Attempts {
 public:
  Attempts(const JobSpec& spec, JobParts& parts, const std::function<Status()>& on_created,
           std::stop_token stop)
      : spec_(spec),
        parts_(parts),
        on_created_(on_created),
        stop_(std::move(stop)),
        started_(spec.kind == JobKind::kServed && parts.ledger.record()->exists_at_source()) {
    const Options& options = spec.options;
    parts.lessons = std::make_shared<Lessons>();
    parts.meter.Begin(
        {parts.job_id, options.shard, options.metrics_label, options.checkpoint_interval});
  }
  ~Attempts() { parts_.meter.End(); }

  JobEnd Run() {
    if (HasBrokenScan()) return {BrokenScan({"its last run has ended early"}), true};
    while (true) {
      Status status = Contained([this] { return Attempt(); });
      if (!status && status.error().kind == ErrorKind::kRenewal) {
        malloc_trim(0);
        is_renewed_ = true;
        continue;
      }
      if (!status && !status.error().stopped() && HasBrokenScan()) {
        return {BrokenScan(status.error()), true};
      }
      if (status || status.error().retry != Retry::kWithBackoff ||
          !(started_ || parts_.is_patient)) {
        return {std::move(status), started_};
      }
      Error& error = status.error();
      if (!spec_.is_durable()) {
        error.remedy =
            "this feed keeps no state, so it cannot go on without a gap; tidemark run, "
            "or a job with INTO, can";
        return {error, true};
      }
      parts_.health.Note(error);
      parts_.meter.NoteRetry();
      const Duration pause = backoff_.Next();
      LogWarning(
          error.In(fmt::format("{}retrying in {:.1f}s",
                               error.kind == ErrorKind::kDiskFull ? "paused by a full disk, " : "",
                               std::chrono::duration<double>(pause).count())));
      if (!parts_.sleep(pause, stop_)) return {Stopped(), true};
    }
  }

 private:
  bool HasBrokenScan() const {
    const auto record = parts_.ledger.record();
    return spec_.options.can_leave_partial_scan() && spec_.is_durable() &&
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

  Status Attempt() {
    JobRecord seen = *parts_.ledger.record();
    seen.checkpoint.source_state.erase(kBlankEntry);
    const Checkpoint& from = seen.checkpoint;
    if (spec_.options.reads_one_snapshot() && !from.frontier.is_zero()) return {};
    // These three outlive the sink, which holds their schemas and table versions.
    std::unique_ptr<Query> query;
    EncoderFactory make_encoder;
    FeedMeter& meter = parts_.meter;
    meter.Enter(Stage::kSource);
    TM_ASSIGN(const auto source, parts_.Connect(spec_, seen, !started_, stop_));
    std::unique_ptr<Sink> sink;
    // A checkpoint that the sink keeps is the one to prepare from.
    if (spec_.options.keeps_checkpoints()) {
      meter.Enter(Stage::kSink);
      TM_ASSIGN(sink, parts_.OpenSink(spec_, seen, stop_));
      meter.Enter(Stage::kSource);
    }
    TM_ASSIGN(const std::vector<FeedTable> tables, source->Prepare(from, stop_));
    SinkRun run{.feed_id = seen.feed_id, .epoch = seen.epoch + 1, .is_durable = spec_.is_durable()};
    for (const FeedTable& table : tables) run.topics.push_back(table.topic);
    TM_ASSIGN(run.source, source->Describe());
    meter.Enter(Stage::kEncoder);
    TM_ASSIGN(query, OpenQuery(spec_, seen, run.source.tables));
    const FeedIdentity identity{JobIdOf(seen), seen.source, run.source.version};
    TM_ASSIGN(make_encoder, OpenEncoding(spec_.options, identity, run.source.tables, stop_));
    meter.Enter(Stage::kSink);
    if (sink == nullptr) {
      TM_ASSIGN(sink, parts_.OpenSink(spec_, seen, stop_));
    }
    // Only its checksum goes there, since the source's other users may read it.
    if (const std::string output = sink->ExclusiveOutput(); !output.empty()) {
      TM_TRY(source->ClaimOutput(fmt::format("{:08x}", Crc32(output))));
    }
    run.make_encoder = make_encoder;
    TM_TRY(sink->Start(run, stop_));
    source->RemoveOnlyWhole(sink->TopicsRemovedWhole());
    run.source = {};  // It is large, with many tables.
    meter.Enter(Stage::kCheckpoint);
    // This also saves a new feed's id, and with it the names of all that it is about to create.
    TM_TRY(parts_.ledger.Update([&](JobRecord& record) {
      record.epoch = run.epoch;
      record.started = record.modified = Timestamp::Now();
      record.source = seen.source;
      record.destination = seen.destination;
      record.tables = tables;
      record.checkpoint = from;
      return Status();
    }));

    meter.Enter(Stage::kSource);
    if (seen.exists_at_source() && !std::exchange(is_renewed_, false)) {
      started_ = true;
      LogInfo("resuming {} {}", Subject(),
              from.frontier.is_zero() ? "from its start" : "after " + from.frontier.ToReadable());
    }
    FeedLimits limits{.buffer = parts_.budgets.buffer(),
                      .aggregators = std::clamp(std::thread::hardware_concurrency(), 2U, 4U),
                      .stop_grace = kLastCheckpointGrace,
                      .meter = &meter};
    if (spec_.is_durable()) limits.renewal.emplace(tables.size());
    limits.buffer.on_full = JobParts::Reporter(parts_.health);
    Status status = parts_.run_feed(
        spec_.options, limits, from, *source, make_encoder, *sink,
        std::bind_front(&Attempts::Save, this, sink->keeper(), source.get()), stop_, query.get());
    if (!status && HasBrokenScan() && !sink->has_shown_rows()) {
      parts_.ledger.Force(
          [](JobRecord& record) { record.checkpoint.source_state[kBlankEntry] = "1"; });
    }
    return status;
  }

  // For the log, whose context names the shard.
  std::string Subject() const {
    return spec_.options.is_sharded ? "its part" : "feed " + parts_.ledger.record()->feed_id;
  }

  // A feed outside a server has a number all the same.
  std::string JobIdOf(const JobRecord& record) const {
    if (parts_.job_id != 0) return std::to_string(parts_.job_id);
    return std::to_string(ParseNumber<uint64_t>(record.feed_id.substr(0, 16), 16).value_or(0) / 2);
  }

  Status Save(CheckpointKeeper* keeper, Source* source, Checkpoint checkpoint, bool is_interim,
              const std::stop_token& stop) {
    const auto before = parts_.ledger.record();
    if (keeper != nullptr) {
      parts_.meter.Enter(Stage::kSink);
      checkpoint.commits = before->checkpoint.commits + 1;
      TM_TRY(
          keeper->Commit(SerializeCheckpoint(checkpoint), checkpoint.frontier, is_interim, stop));
    }
    parts_.meter.Enter(is_interim ? Stage::kSource : Stage::kCheckpoint);
    if (is_interim) return {};
    std::optional<std::vector<FeedTable>> tables;
    if (before->exists_at_source() && RosterOf(checkpoint) != RosterOf(before->checkpoint)) {
      TM_ASSIGN(tables, source->TablesAt(checkpoint));
    }
    TM_TRY(parts_.ledger.Update([&](JobRecord& record) {
      if (tables) record.tables = *std::move(tables);
      record.checkpoint = checkpoint;
      if (record.scanned.is_zero()) record.scanned = checkpoint.frontier;
      return Status();
    }));
    parts_.meter.Enter(Stage::kSource);
    if (checkpoint.frontier > before->checkpoint.frontier ||
        checkpoint.ahead != before->checkpoint.ahead) {
      backoff_.Reset();
      parts_.meter.NoteProgress();
      if (parts_.health.Recover()) LogInfo("the feed is moving again");
    }
    if (std::exchange(started_, true)) return {};
    LogInfo("started {} at {}", Subject(), checkpoint.start.ToReadable());
    return on_created_ ? on_created_() : Status();
  }

  const JobSpec& spec_;
  JobParts& parts_;
  const std::function<Status()>& on_created_;
  const std::stop_token stop_;
  bool started_;
  bool is_renewed_ = false;
  Backoff backoff_;
};

Result<std::unique_ptr<Source>> ConnectTo(Origin& origin, const SourceRequest& request,
                                          JobRecord& record, const std::stop_token& stop) {
  std::unique_ptr<Source> source = origin.MakeSource(request);
  TM_ASSIGN(const std::string identity, source->Connect(stop));
  TM_TRY(Claim("source", record.source, identity));
  return source;
}

}  // namespace

Activity JobParts::activity() const {
  Activity activity{.trouble = health.last(),
                    .missing_tables = missing_tables.Summary(),
                    .memory_bytes = budgets.memory_bytes(),
                    .disk_bytes = budgets.disk_bytes(),
                    .pace = meter.Read()};
  if (const uint64_t total = scan_progress.bytes_total; total != 0) {
    activity.scan = {std::min<uint64_t>(scan_progress.bytes_done, total), total,
                     scan_progress.rows};
  }
  return activity;
}

OnTrouble JobParts::Reporter(Health& health) {
  return [&health, context = LogContext()](const Error& error) {
    SetLogContext(context);
    LogWarning(error);
    health.Note(error);
  };
}

Result<std::unique_ptr<Source>> JobParts::Connect(const JobSpec& spec, JobRecord& record,
                                                  bool logs_warnings, const std::stop_token& stop) {
  return ConnectTo(origin.Shard(spec.options.shard),
                   {record.feed_id, spec.options, spec.is_durable(), spec.statement.targets,
                    logs_warnings, budgets.transaction(), budgets.backlog(), &scan_progress,
                    &missing_tables, record.not_before},
                   record, stop);
}

Result<std::unique_ptr<Sink>> JobParts::ReachSink(const JobSpec& spec,
                                                  const std::stop_token& stop) {
  const SinkContext context{spec.options, budgets.sink(), Reporter(health), nullptr, lessons};
  return spec.dead_letters
             ? OpenWithDeadLetters(spec.sink, *spec.dead_letters, context, meter, stop)
             : spec.sink.open(spec.sink.uri, context, stop);
}

Result<std::unique_ptr<Sink>> JobParts::OpenSink(const JobSpec& spec, JobRecord& record,
                                                 const std::stop_token& stop) {
  TM_ASSIGN(auto sink, ReachSink(spec, stop));
  TM_TRY(spec.ClaimSink(record.destination, sink->Destination()));
  if (sink->keeper() != nullptr) TM_TRY(Recover(*sink->keeper(), record, stop));
  return sink;
}

Result<std::unique_ptr<Query>> OpenQuery(const JobSpec& spec, const JobRecord& record,
                                         std::vector<TableVersion>& tables) {
  if (spec.statement.query.empty()) return std::unique_ptr<Query>();
  TM_ASSIGN(auto query, Query::Open(spec.statement.query, spec.options, record.created));
  for (const TableVersion& table : std::exchange(tables, {})) {
    auto result = query->Describe(table);
    if (!result && !record.exists_at_source()) return result.error();
    if (result) tables.push_back(*std::move(result));
  }
  return query;
}

JobEnd RunAttempts(const JobSpec& spec, JobParts& parts, const std::function<Status()>& on_created,
                   const std::stop_token& stop) {
  return Attempts(spec, parts, on_created, stop).Run();
}

Status DropAtSource(Origin& origin, JobRecord record, bool is_durable, bool is_leased,
                    const std::stop_token& stop) {
  if (record.epoch == 0) return {};
  std::vector<OptionSetting> settings;
  for (const char* name : {"initial_scan", "slot", "publication"}) {
    const auto found = record.fixed_options.find(name);
    if (found != record.fixed_options.end()) settings.push_back({name, found->second});
  }
  TM_ASSIGN(Options options, ResolveOptions(settings, SinkClass::kNull));
  options.is_leased = is_leased;
  TM_ASSIGN(const auto source,
            ConnectTo(origin, {record.feed_id, options, is_durable}, record, stop));
  return source->Drop(stop);
}

}  // namespace tidemark
