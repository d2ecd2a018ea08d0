#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "base/error.h"
#include "base/timestamp.h"
#include "row/batch.h"
#include "row/table.h"

namespace tidemark {

// One encoded row. Its key, value and headers lie in that order at `offset` in the batch's bytes.
struct Message {
  const TableVersion* table = nullptr;
  size_t offset = 0;
  // A key or a value of size zero is a null, unless has_empty_key or has_empty_value is set.
  size_t key_size = 0;
  size_t value_size = 0;
  size_t headers_size = 0;
  size_t row_offset = 0;  // Where the row is in MessageBatch::rows.
  // The schema of an Avro value, or of a record for a Parquet file. Equal schemas have one address,
  // which stays valid while rows are being emitted.
  const std::string* schema = nullptr;
  // Whether this message announces a truncate or a drop. Such a message has no key, and no row on
  // any partition may overtake it.
  bool is_notice = false;
  // Whether the key or the value is an empty text rather than a null. Only an outbox has these.
  bool has_empty_key = false;
  bool has_empty_value = false;
  int64_t time_millis = 0;  // The Kafka record's timestamp, unless it is zero.
};

// A row that the feed's format cannot encode.
struct UnfitRow {
  size_t row_offset = 0;
  Error reason;
};

// A topic that the feed gains or loses. In both cases, the same batch may hold messages for the
// topic.
struct TopicChange {
  const TableVersion* table = nullptr;
  bool joins = false;
};

// Describes a truncate or a drop, for a sink that cannot send the notice itself.
struct Removal {
  Timestamp timestamp;
  // Whether all the table's rows are removed, and not only one partition's or shard's.
  bool is_whole = true;
};

// The encoded messages that a sink takes in one call, and the bytes that they point into.
struct MessageBatch {
  Bytes bytes;
  std::vector<Message> messages;
  RowBatch rows;  // Empty unless FeedOptions::keeps_rows.
  std::vector<UnfitRow> unfit;
  std::vector<TopicChange> topic_changes;  // In the order in which they happened.
  std::vector<Removal> removals;           // One for each message that is a notice.
  // The rows are a scan's, and live changes follow. A sink with a queue of its own should take the
  // batch only while that queue is short.
  bool is_background = false;

  std::string_view Key(const Message& message) const {
    return bytes.view().substr(message.offset, message.key_size);
  }
  std::string_view Value(const Message& message) const {
    return bytes.view().substr(message.offset + message.key_size, message.value_size);
  }
  std::string_view Headers(const Message& message) const {
    return bytes.view().substr(message.offset + message.key_size + message.value_size,
                               message.headers_size);
  }
  // Empty if the rows are not kept.
  std::string_view PackedRow(const Message& message) const {
    return rows.empty() ? std::string_view() : rows.PackedAt(message.row_offset);
  }

  // Adds a header to the last message.
  void AddHeader(std::string_view name, std::string_view value) {
    for (const std::string_view part : {name, value}) {
      const size_t size = part.size();
      bytes.Append({reinterpret_cast<const char*>(&size), sizeof size});
      bytes.Append(part);
      messages.back().headers_size += sizeof size + size;
    }
  }
};

// Removes the next name, or the next value, from a message's headers.
inline std::string_view TakeHeaderPart(std::string_view& headers) {
  size_t size = 0;
  std::memcpy(&size, headers.data(), sizeof size);
  const std::string_view part = headers.substr(sizeof size, size);
  headers.remove_prefix(sizeof size + size);
  return part;
}

}  // namespace tidemark
