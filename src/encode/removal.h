#pragma once

#include <deque>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "base/timestamp.h"
#include "encode/encoder.h"
#include "row/message.h"
#include "row/table.h"
#include "spec/encoder_options.h"

namespace tidemark {

// Encodes a truncate or a drop as deletes, for a sink that takes only messages with keys. The keys
// come from the messages that the sink holds, since the source no longer has those rows. For one
// thread.
class RemovalEncoder {
 public:
  RemovalEncoder(EncoderOptions options, std::unique_ptr<Encoder> encoder);
  ~RemovalEncoder();

  // Whether a key whose last message is `value` may have a row that is older than `removal`.
  bool MayHoldRow(std::string_view value, Timestamp removal);

  // Appends the messages for a delete of `key`. Only their values are meant to be used: the caller
  // sends them under `key` itself. Their timestamp is one tick before `removal`, since the
  // removal's transaction may write the key again.
  Status EncodeDelete(const TableVersion& table, Timestamp removal, std::string_view key,
                      MessageBatch& batch);

 private:
  struct Parser;

  const TableVersion& WithEncodedKey(const TableVersion& table);

  const EncoderOptions options_;
  const std::unique_ptr<Parser> parser_;
  const TableVersion* last_ = nullptr;
  // Declared before `encoder_`, whose plans refer to these versions.
  std::deque<TableVersion> versions_;
  const std::unique_ptr<Encoder> encoder_;
};

// Returns the key for the resolved message `resolved`. The key is in the feed's format, and no row
// has it.
std::string KeyForResolved(std::string_view resolved, const EncoderOptions& options);

}  // namespace tidemark
