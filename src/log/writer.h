#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

#include "log/log.h"

namespace tidemark::changelog {

// Appends to a log that has begun, right after Rewind or StartAt. Readers get the records at the
// next Flush, or when their block is full. A call waits while the log's memory is full, and fails
// only at a stop. For one thread.
class Writer {
 public:
  Writer(Log& log, std::stop_token stop);
  Writer(const Writer&) = delete;
  ~Writer() { Publish(true); }

  // A reader gets `bytes` before the first data that it wants of the transaction.
  Status Begin(std::string_view bytes);
  // The record's bytes are the two parts in a row.
  Status Append(uint32_t table, std::string_view first, std::string_view second = {});
  // A transaction may have no Begin, and no data.
  Status End(const Mark& mark);
  // An empty value removes the note.
  Status Note(char subject, uint32_t id, std::string_view value);

  void Flush() { Publish(false); }
  // Runs `write`, whose calls do not wait, though the log may then be over its limit of memory. If
  // it writes no End, a Rewind to the log's end takes the excess back.
  Status WithoutWaiting(const std::function<Status()>& write);

 private:
  Status Add(Kind kind, uint32_t table, std::string_view first, std::string_view second);
  Status NextBlock(size_t bytes);
  void Publish(bool seals);

  Log& log_;
  const std::stop_token stop_;
  BlockHead head_;
  char* records_ = nullptr;  // Null while no block is open.
  size_t capacity_ = 0;
  TableFilter fresh_;  // The tables of the records that are not published.
  bool has_fresh_ = false;
  bool may_wait_ = true;
  std::string begin_;  // Empty between transactions.
};

}  // namespace tidemark::changelog
