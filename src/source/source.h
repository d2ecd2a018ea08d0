#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/span.h"
#include "row/batch.h"
#include "spec/targets.h"

namespace tidemark {

// What a source needs in order to resume, in named entries that only it reads.
using SourceState = std::map<std::string, std::string>;

// This entry changes whenever the feed's tables or topics may have.
inline constexpr const char* kRosterEntry = "roster";

// An empty value removes its entry.
inline void ApplyChanges(const SourceState& changes, SourceState& state) {
  for (const auto& [name, value] : changes) {
    if (value.empty()) {
      state.erase(name);
    } else {
      state[name] = value;
    }
  }
}

// A point that a feed can resume from: the sink holds everything before it.
struct Checkpoint {
  Timestamp start;     // No row is older. Zero until the feed has been created at its source.
  Timestamp frontier;  // Zero until the initial scan is done.
  std::vector<ResolvedSpan> ahead;  // The spans that are resolved past the frontier.
  SourceState source_state;
  // These two are for a sink that keeps checkpoints.
  uint64_t commits = 0;  // How many it has kept.
  Timestamp resolved;    // The last that it has committed as a message.

  bool operator==(const Checkpoint&) const = default;
};

// What holds once the rows of an event, and of all events before it, are delivered.
struct Progress {
  std::vector<ResolvedSpan> resolved;
  SourceState state;      // The entries that have changed.
  Timestamp start;        // Set in a new feed's first event.
  bool save_now = false;  // Asks for a checkpoint before any later row goes out.
  // Some of the rows so far belong to a transaction, or a piece of a scan, that has more to come,
  // and would come again after a checkpoint here.
  bool is_partial = false;
};

struct Event {
  RowBatch rows;
  Progress progress;
};

class EventWriter {
 public:
  virtual ~EventWriter() = default;
  // Waits for room. Any thread may call it; events are delivered in the order they get in.
  virtual Status Push(Event event, const std::stop_token& stop) = 0;
};

// A table has one of these for each of its topics.
struct FeedTable {
  uint32_t id = 0;
  TableName name;  // With its database and its schema.
  std::string topic;

  bool operator==(const FeedTable&) const = default;
};

// A change to a feed's tables. One that is both dropped and added stays, and may be scanned again.
struct Retargeting {
  std::set<uint32_t> drop;
  std::vector<AddedTable> add;
};

inline Error AlreadyWatched(const std::string& table) {
  return {"the feed already watches the rows of " + table,
          "to scan a table again, write DROP t ADD t WITH initial_scan='yes'"};
}

// What a slot keeps of PostgreSQL's log.
struct RetainedLog {
  uint64_t bytes = 0;
  // The part after the checkpoint. The rest waits for open transactions, and for the server's next
  // restart point.
  uint64_t unread_bytes = 0;
};

// For display, from another thread.
struct ScanProgress {
  std::atomic<uint64_t> bytes_total = 0;  // Zero while there is no scan.
  std::atomic<uint64_t> bytes_done = 0;
  std::atomic<uint64_t> rows = 0;
};

// Yields each key's changes in timestamp order, one for each timestamp, and says when spans are
// resolved. An object makes one attempt: after an error, make another from the last checkpoint.
// One thread at a time uses it, TablesAt and Release aside.
class Source {
 public:
  virtual ~Source() = default;

  // Connects, and returns a text that tells this database from any other.
  virtual Result<std::string> Connect(const std::stop_token& stop) = 0;

  // Checks that the feed can start or resume at `from`, and returns its tables. Changes nothing.
  virtual Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                                 const std::stop_token& stop) = 0;

  // The tables at a checkpoint that is not yet released. Called as Release is.
  virtual Result<std::vector<FeedTable>> TablesAt(const Checkpoint& checkpoint) = 0;

  // The prepared tables, as they are at the checkpoint.
  virtual Result<SourceSchema> Describe() = 0;

  // For a feed that exists: checks the change, and the tables against the options, and returns the
  // checkpoint to resume from in place of `from`, which stays valid too. Needs only Connect.
  virtual Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& change,
                                      const std::stop_token& stop) = 0;
  // The prepared checkpoint is durable, so the tables that it lacks may be let go.
  virtual void Narrow() {}

  // Refuses an output that another feed of this database has, and from Run on keeps it as this
  // one's, until Drop. Equal texts mean the same output.
  virtual Status ClaimOutput(const std::string& /*output*/) { return {}; }
  // Consumers of these topics cannot remove one partition's rows, so the whole table starts over.
  virtual void RemoveOnlyWhole(const std::set<std::string>& /*topics*/) {}

  // All that the feed watches. The frontier is the lowest timestamp over it.
  virtual Span Watched() const = 0;

  // Yields everything after the prepared checkpoint, first creating what a new feed needs.
  // Success means that a bounded feed has yielded all it ever will.
  virtual Status Run(EventWriter& out, const std::stop_token& stop) = 0;

  // `saved` is durable, so the history before it may go. Called from another thread, during or
  // after Run. It does not wait.
  virtual void Release(const Checkpoint& saved) = 0;

  // The entries to add to a last checkpoint, if no row past it has been delivered. Called as
  // Release is.
  virtual SourceState StateAtRest() { return {}; }

  // Removes what the feed created at the source. Needs only Connect, and may be repeated.
  virtual Status Drop(const std::stop_token& stop) = 0;
};

}  // namespace tidemark
