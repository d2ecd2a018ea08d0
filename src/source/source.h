#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/span.h"
#include "base/text.h"
#include "row/batch.h"
#include "row/copy_reader.h"
#include "rules/rulebook.h"
#include "source/scan_progress.h"
#include "spec/source_options.h"
#include "spec/targets.h"

namespace tidemark {

// What a source needs in order to resume, in named entries that only the source interprets.
using SourceState = std::map<std::string, std::string>;

// This entry changes whenever the feed's tables or topics may have.
inline constexpr const char* kRosterEntry = "roster";

// This entry has the number of the last RescanRequest that the source has taken up.
inline constexpr const char* kRescanEntry = "rescans";

// A feed has this entry if its capture outlasts it.
inline constexpr const char* kCaptureEntry = "capture";

// Applies `changes` to `state`. An empty value removes its entry.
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
  // The next two fields are for a sink that keeps checkpoints.
  uint64_t commits = 0;  // How many checkpoints the sink has committed.
  Timestamp resolved;    // The last resolved timestamp that the sink has committed as a message.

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
  bool is_background = false;  // See MessageBatch::is_background.
  // The source loses nothing while it waits, so the event is not worth spilling to disk.
  bool can_wait = false;
  // The batch is small only as the rest of a large one. Another event follows, at the latest when
  // the source is idle.
  bool has_more = false;
};

struct Event {
  RowBatch rows;
  Progress progress;
};

// Takes the events that a source yields, and passes them on to the rest of the feed.
class EventWriter {
 public:
  virtual ~EventWriter() = default;
  // Waits for room. Any thread may call it; events are delivered in the order they get in.
  virtual Status Push(Event event, const std::stop_token& stop) = 0;
  // Whether so much is on its way to the sink that a scan should leave the room to live changes.
  virtual bool is_busy() const { return false; }
};

// A table has one of these for each of its topics.
struct FeedTable {
  uint32_t id = 0;
  TableName name;  // With its database and its schema.
  std::string topic;

  bool operator==(const FeedTable&) const = default;
};

// A change to a feed's tables or rules. A table that is both dropped and added stays, and may be
// scanned again.
struct Retargeting {
  std::set<uint32_t> drop;
  std::vector<AddedTable> add;
  std::vector<TableName> vacant;  // The targets to drop whose tables are gone.
  bool changes_rules = false;
  Restatement restated;
};

// Source::Sample reads at most this many rows, of which the feed's filter may let fewer through.
inline constexpr size_t kSampledRowsMax = 20;

// A user's request to send a table's rows again.
struct RescanRequest {
  uint64_t number = 0;    // Counts a feed's requests from one.
  TableName table;        // As FeedTable::name.
  std::string condition;  // Has passed sql::ParseCondition. Empty for all rows.

  bool operator==(const RescanRequest&) const = default;
};

// Returns the feed's requests in their order, perhaps with some that are already taken up. It waits
// for nothing.
using ListRescans = std::function<std::vector<RescanRequest>()>;

inline uint64_t LastRescanIn(const SourceState& state) {
  const auto found = state.find(kRescanEntry);
  return found == state.end() ? 0 : ParseNumber<uint64_t>(found->second).value_or(0);
}

inline Error AlreadyWatched(const std::string& table) {
  return {"the feed already watches the rows of " + table,
          "to send its rows again, write RESCAN t"};
}

// What a slot keeps of PostgreSQL's log.
struct RetainedLog {
  uint64_t bytes = 0;
  // The part after the checkpoint. The rest waits for open transactions, and for the server's next
  // restart point.
  uint64_t unread_bytes = 0;
  // These three are about the change log of the feed's capture.
  std::optional<uint64_t> held_log_bytes;
  Timestamp oldest;  // How far back it has all of the feed's tables. Zero if that is not known.
  std::optional<Error> warning;
};

// Reads one feed's changes from a database. It yields each key's changes in timestamp order, one
// for each timestamp unless the feed needs each change, and says when spans are resolved.
//
// An object makes one attempt: after an error, make another from the last checkpoint. One thread at
// a time uses it, except that another may call TablesAt, Release and StateAtRest.
class Source {
 public:
  virtual ~Source() = default;

  // Connects, and returns a text that tells this database from any other.
  virtual Result<std::string> Connect(const std::stop_token& stop) = 0;

  // Checks that the feed can start or resume at `from`, and returns its tables. Changes nothing.
  virtual Result<std::vector<FeedTable>> Prepare(const Checkpoint& from,
                                                 const std::stop_token& stop) = 0;

  // The tables at a checkpoint that is not yet released. Like Release, this may be called from
  // another thread, during or after Run.
  virtual Result<std::vector<FeedTable>> TablesAt(const Checkpoint& checkpoint) = 0;

  // The prepared tables, as they are at the checkpoint.
  virtual Result<SourceSchema> Describe() = 0;

  // For a feed that is prepared and does not exist yet: returns a few present rows of one of its
  // tables, as a scan would yield them. It changes nothing, and gives up on a table that is slow.
  // After this, the source serves only for more samples.
  virtual Result<RowBatch> Sample(uint32_t /*table_id*/, const std::stop_token& /*stop*/) {
    return RowBatch();
  }

  // For a feed that exists: checks the change, and the tables against the options, and returns the
  // checkpoint to resume from in place of `from`, which stays valid too. Needs only Connect.
  virtual Result<Checkpoint> Retarget(const Checkpoint& from, const Retargeting& change,
                                      const std::stop_token& stop) = 0;
  // Lets go of the tables that the prepared checkpoint lacks. That checkpoint must be durable.
  virtual void Narrow() {}

  // Fails if another feed of this database writes to `output`. Otherwise this feed owns the output
  // from Run until Drop. Equal texts mean the same output.
  virtual Status ClaimOutput(const std::string& /*output*/) { return {}; }
  // Names the topics whose consumers cannot remove one partition's rows. When a partition of such a
  // table is dropped or truncated, the whole table starts over.
  virtual void SetTopicsRemovedWhole(const std::set<std::string>& /*topics*/) {}

  // Gives the source the means to find, in a rescan, the rows that only the sink's copy has.
  virtual void SetCopyReader(const std::shared_ptr<CopyReader>& /*reader*/) {}

  // Says that Run is to follow, so that the source may open its connections meanwhile. Changes
  // nothing.
  virtual void WarmUp() {}

  // The span of all that the feed watches. The frontier is the lowest timestamp over this span.
  virtual Span Watched() const = 0;

  // Yields everything after the prepared checkpoint, first creating what a new feed needs.
  // Success means that a bounded feed has yielded all it ever will.
  virtual Status Run(EventWriter& out, const std::stop_token& stop) = 0;

  // Lets the source discard the history before `saved`, which must be durable. Called from another
  // thread, during or after Run. Does not wait.
  virtual void Release(const Checkpoint& saved) = 0;

  // The entries to add to an attempt's last checkpoint, if no row past that checkpoint has been
  // delivered. Like Release, this is called from another thread, during or after Run.
  virtual SourceState StateAtRest() { return {}; }

  // Removes what the feed created at the source. Needs only Connect, and may be repeated.
  virtual Status Drop(const std::stop_token& stop) = 0;
};

}  // namespace tidemark
