#pragma once

#include <functional>
#include <memory>
#include <stop_token>
#include <string>

#include "feed/aggregator.h"
#include "sink/sink.h"
#include "source/source.h"
#include "spec/feed_options.h"

namespace tidemark {

// How a sink's rows come to last, and so what that sink adds to a checkpoint. This base class is
// for a sink whose flush is enough. The other two are for one that commits at each flush, and for a
// CheckpointKeeper. Frontier::Advance puts the steps in order. For one thread.
class CommitProtocol {
 public:
  // Gives the sink the checkpoint's resolved message if one is due, and returns the timestamp of
  // the last that it has been given.
  using SendResolved = std::function<Result<Timestamp>()>;

  // The feed, just after an event has been delivered.
  struct Situation {
    const EncodedEvent& event;
    Instant now;
    Instant last_checkpoint;
    bool is_scanning = false;  // The initial scan is not done.
  };

  // What the sink asks for then, beside the feed's regular checkpoints.
  struct Demands {
    Instant flush_by = Instant::max();
    Instant checkpoint_by = Instant::max();
    bool forbids_checkpoint =
        false;                  // Until the next event, since it would commit half of something.
    bool wants_relief = false;  // See Relieve.
  };

  // `sink` is started, and outlives the protocol.
  static std::unique_ptr<CommitProtocol> For(Sink& sink, const FeedOptions& options);
  virtual ~CommitProtocol() = default;

  // Whether rows may go to the sink although no progress will ever cover them.
  virtual bool takes_uncovered_rows() const { return true; }
  virtual Demands AfterEvent(const Situation& /*situation*/) const { return {}; }

  // The sink is flushed, and the job is about to save `checkpoint`.
  virtual Status BeforeSave(Checkpoint& /*checkpoint*/, const SendResolved& /*send_resolved*/,
                            const std::stop_token& /*stop*/) {
    return {};
  }
  // The checkpoint is durable, and the source is about to be released.
  virtual Status AfterSave(const SendResolved& send_resolved, const std::stop_token& stop);
  // Ends a flushed sink's transaction early, because it is full. The job saves nothing, and nothing
  // is resolved or released, since this commit need not be durable.
  virtual Status Relieve(Checkpoint&& /*interim*/, const std::stop_token& /*stop*/) { return {}; }
};

// Replaces `saved` by the sink's own checkpoint if that is newer, as after Relieve or after a crash
// between BeforeSave and the save. Refuses a sink that has lost what it had committed.
Status RecoverCheckpoint(Sink& sink, const std::string& feed_id, Checkpoint& saved,
                         const std::stop_token& stop);

}  // namespace tidemark
