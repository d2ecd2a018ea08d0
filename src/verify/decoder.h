#pragma once

#include <memory>
#include <optional>
#include <string>

#include "base/error.h"
#include "spec/encoder_options.h"
#include "verify/digest.h"

namespace tidemark::verify {

// What one message says.
struct Entry {
  enum class Kind : uint8_t {
    kRow,
    kDelete,
    kDeadLetter,
    kTombstone,  // It follows a delete, and says no more.
    kResolved,
    kRemoval,           // A truncate or a drop.
    kPartitionRemoval,  // Of rows that it does not name.
  };

  Kind kind = Kind::kRow;
  Timestamp timestamp;
  std::string topic;  // If the value names it.
  std::string key;    // As a JSON array, whatever the envelope, and its shard if that is named.
  Digest digest;
};

// Reads the messages of a feed that has `updated`. Avro comes to it as JSON.
class Decoder {
 public:
  Decoder(const EncoderOptions& options, Names& columns);
  ~Decoder();

  // An empty `key` is taken from the value. The error has only a cause.
  Result<Entry> Decode(std::string_view key, std::string_view value);
  Result<Entry> DecodeDeadLetter(std::string_view letter);

 private:
  class Members;

  Status ReadRow(std::string_view row, const Members& metadata, Entry& entry);
  Status ReadKey(std::string_view key, Entry& entry);
  Result<std::string_view> Unwrap(std::string_view message);

  const Envelope envelope_;
  const bool is_avro_;
  const bool has_schemas_;
  const bool names_shard_;
  Names& columns_;
  struct Parser;
  const std::unique_ptr<Parser> parser_;
};

}  // namespace tidemark::verify
