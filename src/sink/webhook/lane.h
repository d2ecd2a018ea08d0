#pragma once

#include <optional>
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

// The messages of some keys, in order, of which only the first few are ever in a request. It does
// no I/O and reads no clock.
class Lane {
 public:
  explicit Lane(const Config& config) : config_(config) {}

  // Returns the bytes that it holds for `item`.
  size_t Push(const Item& item, Instant now);

  // When the next request should start. `hurries` overrules the linger.
  Instant due(bool hurries) const;
  // Takes the first messages into a request: those of the last one, if that has failed. The body
  // lasts until the next call.
  std::string_view Begin();

  // What became of that request.
  size_t sent_count() const { return count_; }
  Item first() const { return ItemOf(entries_[first_]); }
  Item last() const { return ItemOf(entries_[first_ + count_ - 1]); }
  // Drops its messages, and returns their bytes.
  size_t Finish();
  // Returns how many times in a row it has failed.
  uint64_t Postpone(Instant until);
  uint64_t failures() const { return failures_; }
  // The receiver will not take it whole.
  void Halve();
  // Returns since when the receiver has refused the requests that had its first message.
  Instant NoteRefusal(Instant now);
  // Lets a request that was postponed go now.
  void Hasten() { not_before_ = {}; }
  // Its first message was to blame, so the others need no small requests.
  void ForgetLimit() { count_max_ = SIZE_MAX; }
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
  size_t first_ = 0;  // Those before it are delivered.
  size_t waiting_value_bytes_ = 0;

  bool is_sending_ = false;
  size_t count_ = 0;  // In the request that is running, or is to be repeated.
  size_t count_max_ = SIZE_MAX;
  uint64_t failures_ = 0;
  Instant not_before_;
  Bytes body_;
};

}  // namespace tidemark::webhook
