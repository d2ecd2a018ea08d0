#include "feed/commit_protocol.h"

#include "feed/seal.h"
#include "feed/stored_format.h"

namespace tidemark {
namespace {

// For a sink whose consumers see nothing until a flush. A flush follows soon after any rows, and
// after each resolved message.
class CommitAtFlush final : public CommitProtocol {
 public:
  explicit CommitAtFlush(Sink& sink) : sink_(sink) {}

  Demands AfterEvent(const Situation& situation) override {
    constexpr Duration kFlushInterval = std::chrono::milliseconds(100);
    return situation.event.oldest ? Demands{.flush_by = situation.now + kFlushInterval} : Demands();
  }

  Status AfterSave(const SendResolved& send_resolved, const std::stop_token& stop) override {
    TM_TRY(send_resolved());
    return sink_.Flush(stop);
  }

 private:
  Sink& sink_;
};

// The sink commits the rows, the resolved message and the checkpoint together. The job's own copy
// of the checkpoint follows.
class CommitWithCheckpoint : public CommitProtocol {
 public:
  CommitWithCheckpoint(CheckpointKeeper& keeper, const FeedOptions& options)
      : keeper_(keeper), options_(options), sealer_(options.seal) {}

  bool takes_uncovered_rows() const override { return false; }

  Demands AfterEvent(const Situation& situation) override {
    const EncodedEvent& event = situation.event;
    Demands demands{.wants_interim_commit = keeper_.is_full()};
    // A scan-only feed commits its scan whole: it may start over at a later time, when rows that it
    // had sent no longer exist.
    if (event.progress.is_partial || (options_.commits_scan_whole && situation.is_scanning))
      demands.no_checkpoint_before = Instant::max();
    // While more rows are waiting, fewer commits catch up sooner.
    const bool has_more = event.has_more || (event.has_scanned_rows && situation.is_scanning);
    if ((event.oldest || situation.is_commit_owed) && !has_more) {
      demands.checkpoint_by = situation.last_checkpoint + options_.commit_interval;
    }
    return demands;
  }

  Status BeforeSave(Checkpoint& checkpoint, const SendResolved& send_resolved,
                    const std::stop_token& stop) override {
    TM_ASSIGN(checkpoint.resolved, send_resolved());
    ++checkpoint.commits;
    return keeper_.Commit(sealer_.Seal(FrameStored(checkpoint)), checkpoint.frontier, false, stop);
  }

  Status AfterSave(const SendResolved& /*send_resolved*/,
                   const std::stop_token& /*stop*/) override {
    return {};
  }

  Status CommitInterim(Checkpoint&& interim, const std::stop_token& stop) override {
    ++interim.commits;
    return keeper_.Commit(sealer_.Seal(FrameStored(interim)), interim.frontier, true, stop);
  }

 private:
  CheckpointKeeper& keeper_;
  const FeedOptions options_;
  Sealer sealer_;
};

// Only a checkpoint whose frontier covers all rows shows them to the sink's readers, so checkpoints
// wait for such a moment. While the frontier is held up, as by a scan, they go on without it.
class CommitSnapshots final : public CommitWithCheckpoint {
 public:
  CommitSnapshots(CheckpointKeeper& keeper, const FeedOptions& options)
      : CommitWithCheckpoint(keeper, options),
        patience_(options.checkpoint_interval + kResolveWait) {}

  Demands AfterEvent(const Situation& situation) override {
    waits_until_ = std::min(waits_until_, situation.now + patience_);
    const bool waits = situation.resolved.is_zero() && situation.now < waits_until_;
    const bool has_caught_up = started_ && situation.resolved >= *started_;
    if (has_caught_up) started_.reset();
    const bool is_due =
        situation.has_just_scanned || has_caught_up || situation.now >= waits_until_;
    Demands demands{
        .checkpoint_by = is_due ? situation.now : Instant::max(),
        .no_checkpoint_before = CommitWithCheckpoint::AfterEvent(situation).no_checkpoint_before};
    // The wait ends even if no event comes: a full change log goes on only after a checkpoint.
    if (waits && !demands.no_checkpoint_before) demands.no_checkpoint_before = waits_until_;
    return demands;
  }

  Status AfterSave(const SendResolved& /*send_resolved*/,
                   const std::stop_token& /*stop*/) override {
    waits_until_ = Instant::max();
    return {};
  }

 private:
  // A source that is not held up resolves at least this often.
  static constexpr Duration kResolveWait = std::chrono::seconds(3);

  const Duration patience_;
  // When the attempt began. A checkpoint follows as soon as the frontier passes this time, so that
  // readers do not wait a whole interval for the rows that a restart has held up.
  std::optional<Timestamp> started_ = Timestamp::Now();
  Instant waits_until_ = Instant::max();
};

Result<Checkpoint> ReadKept(const std::string& seal, const std::string& stored) {
  TM_ASSIGN(const std::string plain, Unseal(seal, stored));
  return ParseStored<Checkpoint>(plain);
}

}  // namespace

std::unique_ptr<CommitProtocol> CommitProtocol::For(Sink& sink, const FeedOptions& options) {
  CheckpointKeeper* keeper = sink.keeper();
  if (keeper != nullptr && options.commits_snapshots)
    return std::make_unique<CommitSnapshots>(*keeper, options);
  if (keeper != nullptr) return std::make_unique<CommitWithCheckpoint>(*keeper, options);
  if (sink.commits_at_flush()) return std::make_unique<CommitAtFlush>(sink);
  return std::make_unique<CommitProtocol>();
}

Status CommitProtocol::AfterSave(const SendResolved& send_resolved,
                                 const std::stop_token& /*stop*/) {
  TM_TRY(send_resolved());
  return {};
}

Status RecoverCheckpoint(Sink& sink, const std::string& feed_id, const std::string& seal,
                         Checkpoint& saved, const std::stop_token& stop) {
  if (sink.keeper() == nullptr) return {};
  CheckpointKeeper& keeper = *sink.keeper();
  TM_ASSIGN(const auto stored, keeper.Recover(feed_id, stop));
  const auto kept = stored ? ReadKept(seal, *stored) : Checkpoint();
  if (!kept) return kept.error().In("cannot read the checkpoint in " + keeper.place());
  // At a tie the job's checkpoint wins, since ALTER CHANGEFEED changes only that copy.
  if (kept->commits > saved.commits) saved = *kept;
  if (kept->commits == saved.commits) return {};
  return Error{stored
                   ? keeper.place() +
                         " has lost changes that it had committed, as after a restore or a failover"
                   : "there is no checkpoint of this feed in " + keeper.place(),
               "go back to the sink that the feed wrote to; or end the feed, remove what it has "
               "sent, and create it again"};
}

}  // namespace tidemark
