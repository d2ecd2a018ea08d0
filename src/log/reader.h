#pragma once

#include <absl/container/flat_hash_set.h>

#include <array>
#include <cstdint>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

#include "log/log.h"

namespace tidemark::changelog {

// Follows a log. It yields every note, and the data of kEveryTable and of the tables that it wants,
// each transaction's between its Begin and its End. Of the transactions that have no such data, it
// yields only some Ends. Blocks with nothing for it are not read. For one thread. After an error,
// discard it; one of the kind kLogLost means that the log lacks what comes next.
class Reader {
 public:
  // Must be true for all marks up to some point, and false for all after.
  using IsReached = std::function<bool(const Mark& mark)>;

  // Starts after the last transaction that `is_reached`.
  static Result<std::unique_ptr<Reader>> Open(Log& log, const IsReached& is_reached);
  // Starts after the last transaction that ends at or before the source's `position`.
  static Result<std::unique_ptr<Reader>> OpenAt(Log& log, uint64_t position) {
    return Open(log, [position](const Mark& mark) { return mark.position <= position; });
  }
  // Starts with the oldest records from which the log has no hole, perhaps within a transaction.
  // It has no notes.
  static std::unique_ptr<Reader> OpenOldest(Log& log);
  // For Log::Load.
  static Result<Notes> NotesInFiles(Log& log, const Place& place);
  Reader(const Reader&) = delete;
  ~Reader();

  const Place& start() const { return start_; }
  uint64_t offset() const { return offset_ - rest_.size(); }
  // The notes that stand at the start.
  const Notes& notes() const { return notes_; }
  Notes TakeNotes() { return std::move(notes_); }

  // These two apply from the next record on.
  void Want(uint32_t table);
  void Ignore(uint32_t table);

  // Returns null if the log has nothing more now. The record is valid until the next call.
  Result<const Record*> Next();
  // Waits until Next may have something. With `wants_ends`, any End counts as something.
  Status Await(Duration timeout, const std::stop_token& stop, bool wants_ends = false);

 private:
  explicit Reader(Log& log);

  Status FindStart(const IsReached& is_reached);
  Status FindNotes(bool may_use_memory);
  // Returns the head of the block that holds `offset_`, or nothing at the log's end.
  Result<std::optional<BlockHead>> Fetch();
  Result<BlockHead> FetchFromFile();
  // The records of that block, from `offset_` on.
  Result<std::string_view> Load(const BlockHead& head);
  // Returns false at the log's end.
  Result<bool> Refill();
  const Record* YieldEnd(const Mark& mark);

  Log& log_;
  std::list<Log::Cursor>::iterator cursor_;
  uint64_t epoch_ = 0;
  Place start_;
  Notes notes_;

  absl::flat_hash_set<uint32_t> tables_{kEveryTable};
  TableFilter filter_;
  uint32_t last_wanted_ = kEveryTable;

  uint64_t offset_ = 0;  // Where `rest_` ends.
  std::string_view rest_;
  std::optional<Block> block_;  // The block, if it is in memory.
  std::optional<SegmentReader> segment_;
  BlockHead stored_;  // The block that `segment_` is at.

  Record record_;
  std::string_view begin_;  // The Begin of this transaction, if it has not been yielded.
  std::string kept_begin_;
  bool is_open_ = false;         // The transaction's Begin has been yielded.
  std::optional<Mark> skipped_;  // The last End that has not been yielded.
  std::array<char, kMarkBytes> end_{};
};

}  // namespace tidemark::changelog
