#pragma once

#include <vector>

#include "base/bytes.h"
#include "sink/webhook/config.h"

namespace tidemark::webhook {

// Views of one message. A resolved message has no row.
struct Item {
  std::string_view value;
  std::string_view key;
  std::string_view packed_row;
  const std::string* topic = nullptr;  // Null for a resolved message.
};

// Queues the messages of some keys in order, and makes request bodies from the front of the queue,
// one request at a time. It does no I/O, reads no clock and takes no lock. `config` must outlive
// the lane.
class Lane {
 public:
  explicit Lane(const Config& config) : config_(config) {}

  // Copies `item` into the queue, and returns how much memory to count for it.
  size_t Push(const Item& item, Instant now);

  // When the next request should start. `hurries` overrules the linger.
  Instant due(bool hurries) const;
  // Starts a request with the first messages, and returns its body, which is valid until the
  // request has ended. After a failure, the same messages are sent again.
  std::string_view Begin();

  // These three describe the request that Begin started.
  size_t sent_count() const { return count_; }
  Item first() const { return ItemOf(entries_[first_]); }
  Item last() const { return ItemOf(entries_[first_ + count_ - 1]); }
  // Drops the request's messages, and returns the memory that Push counted for them.
  size_t Finish();
  // Records a failure, and delays the retry until `until`. Returns the number of failures in a row.
  uint64_t Postpone(Instant until);
  uint64_t failures() const { return failures_; }
  // Halves the number of messages in a request, since the receiver has refused this one.
  void Halve();
  // Records a refusal, and returns when the receiver first refused a request with the lane's first
  // message.
  Instant NoteRefusal(Instant now);
  // Lets a request that was postponed go now.
  void Hasten() { not_before_ = {}; }
  // Undoes Halve. Call it once the message that caused the refusals is gone, since the others need
  // no small requests.
  void ForgetLimit() { count_max_ = SIZE_MAX; }
  // How many messages are queued, and are in no request yet.
  size_t unsent_count() const { return entries_.size() - first_ - count_; }
  bool is_sending() const { return is_sending_; }

 private:
  struct Entry {
    size_t offset;
    size_t value_size;
    size_t key_size;
    size_t row_size;
    const std::string* topic;
    Instant pushed;
    Instant refused = Instant::max();

    size_t bytes() const { return value_size + key_size + row_size; }
  };

  Item ItemOf(const Entry& entry) const;
  size_t CountBatch() const;
  void WriteBody(Bytes& out) const;
  void Compact();

  const Config& config_;
  Bytes bytes_;
  std::vector<Entry> entries_;
  size_t first_ = 0;  // The entries before this index are delivered.
  size_t waiting_value_bytes_ = 0;

  bool is_sending_ = false;
  size_t count_ = 0;  // How many messages are in the request that is running, or is to be repeated.
  size_t count_max_ = SIZE_MAX;
  uint64_t failures_ = 0;
  Instant not_before_;
  Bytes body_;
};

}  // namespace tidemark::webhook
