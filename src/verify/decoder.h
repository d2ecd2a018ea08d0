#pragma once

#include <memory>
#include <string>

#include "base/error.h"
#include "base/timestamp.h"
#include "spec/encoder_options.h"
#include "verify/digest.h"

namespace tidemark::verify {

// What one message says.
struct Entry {
  enum class Kind : uint8_t {
    kRow,
    kDelete,
    kDeadLetter,
    // Says nothing of a key: a tombstone after a delete, a transaction's mark, or a row without
    // one.
    kOther,
    kResolved,
    kRemoval,           // A truncate or a drop.
    kPartitionRemoval,  // A removal of only some of a table's rows, which it does not name.
  };

  Kind kind = Kind::kRow;
  Timestamp timestamp;
  uint32_t seq = 0;
  std::string topic;  // Empty unless the value names the topic.
  // A JSON array, whatever the envelope, followed by the shard if the message names one.
  std::string key;
  Digest digest;
};

// Parses the messages of a feed that has the option `updated`. Avro and Parquet have to be
// converted to JSON first. For one thread. `columns` must outlive the decoder.
class Decoder {
 public:
  Decoder(const EncoderOptions& options, Names& columns);
  ~Decoder();

  // If `key` is empty, the key is taken from the value. An error has a cause and no remedy.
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
