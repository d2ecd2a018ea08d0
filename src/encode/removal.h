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

// Says a truncate or a drop as deletes, for a sink that takes only messages with keys. It goes by
// the messages that the sink holds, since the source no longer has those rows. For one thread.
class RemovalEncoder {
 public:
  RemovalEncoder(EncoderOptions options, std::unique_ptr<Encoder> encoder);
  ~RemovalEncoder();

  // Whether a key whose last message is `value` may have a row that is older than `removal`.
  bool MayHoldRow(std::string_view value, Timestamp removal);

  // Appends the messages of a delete of `key`. Their values count, and their keys do not. They are
  // one tick before `removal`, since its transaction may write the key again.
  Status EncodeDelete(const TableVersion& table, Timestamp removal, std::string_view key,
                      MessageBatch& batch);

 private:
  struct Parser;

  const TableVersion& WithEncodedKey(const TableVersion& table);

  const EncoderOptions options_;
  const std::unique_ptr<Parser> parser_;
  const TableVersion* last_ = nullptr;
  std::deque<TableVersion> versions_;  // They outlive the encoder's plans.
  const std::unique_ptr<Encoder> encoder_;
};

// The key for `resolved`, a resolved message. No row has it, and it is in the feed's format.
std::string KeyForResolved(std::string_view resolved, const EncoderOptions& options);

}  // namespace tidemark
