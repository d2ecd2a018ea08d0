#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "feed/aggregator.h"
#include "sink/sink.h"
#include "source/source.h"
#include "spec/feed_options.h"

namespace tidemark {

// The steps that a kind of sink adds to a checkpoint to make its rows durable. This base class is
// for a sink whose flush is enough. One subclass is for a sink that commits at each flush, and two
// are for a CheckpointKeeper. Frontier::Advance puts the steps in order. For one thread.
class CommitProtocol {
 public:
  // Gives the sink the checkpoint's resolved message if one is due, and returns the last resolved
  // timestamp that the sink has been given.
  using SendResolved = std::function<Result<Timestamp>()>;

  // The feed's state just after an event has been delivered.
  struct Situation {
    const EncodedEvent& event;
    Instant now;
    Instant last_checkpoint;
    bool is_scanning = false;  // The initial scan is not done.
    // The scan's end, or rows that more were to follow, have had no checkpoint asked for them.
    bool is_commit_owed = false;
    Timestamp resolved;             // The frontier, if it covers every row that has been delivered.
    bool has_just_scanned = false;  // The initial scan is done, and no checkpoint says so yet.
  };

  // What the sink needs after an event, beside the feed's regular checkpoints.
  struct Demands {
    Instant flush_by = Instant::max();
    Instant checkpoint_by = Instant::max();
    // No checkpoint may come before this time or the next event, whichever is first. The time is
    // Instant::max() if a checkpoint would commit half of a transaction or of a scan.
    std::optional<Instant> no_checkpoint_before;
    bool wants_interim_commit = false;  // See CommitInterim.
  };

  // `sink` is started, and outlives the protocol.
  static std::unique_ptr<CommitProtocol> For(Sink& sink, const FeedOptions& options);
  virtual ~CommitProtocol() = default;

  // Whether rows may go to the sink although no progress will ever cover them.
  virtual bool takes_uncovered_rows() const { return true; }
  virtual Demands AfterEvent(const Situation& /*situation*/) { return {}; }

  // Called when the sink is flushed, and the job is about to save `checkpoint`.
  virtual Status BeforeSave(Checkpoint& /*checkpoint*/, const SendResolved& /*send_resolved*/,
                            const std::stop_token& /*stop*/) {
    return {};
  }
  // Called when the checkpoint is durable, and the source is about to be released.
  virtual Status AfterSave(const SendResolved& send_resolved, const std::stop_token& stop);
  // Commits a flushed sink's transaction early, because the transaction is full. The job saves
  // nothing, and nothing is resolved or released, since this commit need not be durable.
  virtual Status CommitInterim(Checkpoint&& /*interim*/, const std::stop_token& /*stop*/) {
    return {};
  }
};

// Replaces `saved` by the sink's own checkpoint if that is newer, as after CommitInterim or after a
// crash between BeforeSave and the save. Refuses a sink that has lost what it had committed.
Status RecoverCheckpoint(Sink& sink, const std::string& feed_id, const std::string& seal,
                         Checkpoint& saved, const std::stop_token& stop);

}  // namespace tidemark
