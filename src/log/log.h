#pragma once

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "base/units.h"
#include "log/files.h"

namespace tidemark::changelog {

// Records in memory. The bytes that `head` covers never change.
struct Block {
  BlockHead head;
  std::shared_ptr<const char> records;
  size_t capacity = 0;
  bool is_sealed = false;  // No more records will be added.
};

// A log of changes: its newest blocks in memory, and the others in segment files. One Writer adds
// to it, and any number of Readers follow it at their own pace. It has no thread: its owner calls
// Persist and Trim, and decides what is kept. For any number of threads. It must outlive its writer
// and its readers.
class Log {
 public:
  struct Options {
    FileOptions files;
    size_t memory_bytes = 8 * kMiB;
    // Called on the writer's thread when there is a block to persist, or the writer has to wait.
    std::function<void()> on_work;
  };
  // Says which segments may go, from the oldest on.
  using MayRemove = std::function<bool(const Segment& segment)>;

  explicit Log(Options options) : options_(std::move(options)), files_(options_.files) {}
  // Takes up what an earlier process has left. A torn tail, and a transaction that has no end, are
  // left out.
  Status Load();

  // These two may be called only while there is no Writer. They end the present readers. They also
  // end shedding, since the next readers have yet to open. Rewind removes all after `place`, where
  // `notes` stand.
  Status Rewind(const Place& place, Notes notes);
  // Goes on from `mark`, after a hole that no reader can cross.
  Status StartAt(const Mark& mark);
  // Makes readers fail with `error` once they are at the end. An empty `error` ends the failure.
  void SetFailure(std::optional<Error> error);

  // Writes the full blocks to files, and with `is_thorough` every whole transaction. `share` is as
  // for Space::Grow. After an error the blocks stay in memory.
  Status Persist(bool is_thorough, double share);
  Status Sync();
  // While it sheds, a log whose memory is full drops what all readers have passed, unwritten.
  void SetShedding(bool sheds);
  // Removes at most `count` segments, and none that a reader has yet to pass. Returns whether there
  // were any.
  bool Trim(const MayRemove& may_remove, size_t count = SIZE_MAX);
  Status LinkInto(const std::string& directory, uint64_t position);

  // The last transaction's end. Nothing if the log has not begun.
  std::optional<Place> end() const;
  // The mark there, or an empty one.
  Mark newest() const { return end().value_or(Place()).mark; }
  // The oldest place from which the log is whole.
  std::optional<Place> oldest() const;
  const Files& files() const { return files_; }
  // How long the writer has been waiting for room. Nothing if it is not.
  std::optional<Duration> writer_wait() const;

 private:
  friend class Writer;
  friend class Reader;

  // A reader, as the log sees it.
  struct Cursor {
    uint64_t offset = 0;  // It needs nothing before this.
    bool is_waiting = false;
    bool is_woken = false;
    TableFilter wanted;
    std::condition_variable_any woken;
  };
  // The start of what is not in a file.
  struct Unwritten {
    uint64_t offset = 0;
    Place base;
    Notes notes;
  };

  // For the Writer. Without `may_wait`, a block is added even beyond the limit of memory. Publish
  // shows readers the open block as `head` has it.
  Result<char*> AddBlock(size_t capacity, const BlockHead& head, bool may_wait,
                         const std::stop_token& stop);
  bool is_over_limit() const;
  void Publish(const BlockHead& head, const TableFilter& fresh, bool seals);

  void Shed();
  // The caller of these holds `mutex_`, and for the first two `files_mutex_` as well.
  void Reset(const Place& place, Notes notes);
  void Pass(const BlockHead& head, std::string_view records);
  void BeginEpoch(const Place& place);
  void Evict(size_t wanted_bytes);
  bool CanShed() const;
  const Block* BlockAt(uint64_t offset) const;
  uint64_t ReadByAll() const;
  void Wake(const TableFilter& fresh);

  const Options options_;

  std::mutex files_mutex_;  // Held to change `files_` or `unwritten_`, and taken before `mutex_`.
  Files files_;

  mutable std::mutex mutex_;
  std::condition_variable_any has_room_;
  std::deque<Block> blocks_;
  size_t memory_bytes_ = 0;
  Unwritten unwritten_;
  std::optional<Place> end_;
  uint64_t published_ = 0;
  uint64_t epoch_ = 0;  // Counts the calls of Rewind and StartAt.
  std::optional<Error> failure_;
  bool sheds_ = false;
  std::optional<Instant> writer_waits_since_;
  std::list<Cursor> cursors_;
};

}  // namespace tidemark::changelog
