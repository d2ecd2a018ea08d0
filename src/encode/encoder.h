#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>

#include "base/error.h"
#include "row/message.h"
#include "row/row.h"
#include "spec/encoder_options.h"

namespace tidemark {

// Turns rows into messages. Used by one thread, and not after the rows' source is gone.
class Encoder {
 public:
  Encoder() = default;
  // The constructor for an encoder that uses the default EncodeNotice.
  explicit Encoder(const EncoderOptions& options)
      : shard_(options.is_sharded ? std::optional(options.shard) : std::nullopt),
        has_seq_(options.has_each_change) {}
  virtual ~Encoder() = default;

  // Appends the row's messages to `batch`. The same row gives the same bytes, except for the time
  // of processing in the enriched and Debezium envelopes. After an error of the kind kUnfitRow, the
  // caller may cut off what was appended and go on using the encoder.
  virtual Status Encode(const Row& row, MessageBatch& batch) = 0;

  // Appends the message for a truncate or a drop. The default is the message that the JSON
  // envelopes share.
  virtual Status EncodeNotice(const Row& notice, MessageBatch& batch);

  // Returns the resolved message for `topic`, which is named as the sink names it.
  virtual Result<std::string> EncodeResolved(Timestamp resolved, std::string_view topic) = 0;

 private:
  std::optional<uint32_t> shard_;
  bool has_seq_ = false;
};

// What the enriched envelope says about a feed.
struct FeedIdentity {
  std::string job_id;
  std::string source;
  std::string source_version;
};

// Makes the encoders of one feed. The factory may be called on any thread, and must outlive its
// encoders. `stop` ends an encoder's waits.
using EncoderFactory = std::function<std::unique_ptr<Encoder>(const std::stop_token& stop)>;

// Checks the options against the tables, and reaches the schema registry if there is one.
Result<EncoderFactory> OpenEncoding(const EncoderOptions& options, const FeedIdentity& identity,
                                    const std::vector<TableVersion>& tables,
                                    const std::stop_token& stop);

// Describes all that the bytes of a table's keys depend on, apart from their values. For
// SourceNeeds::key_form.
std::string KeyFormOf(const TableVersion& table, const EncoderOptions& options);

// Makes an encoder for the JSON envelopes that need nothing but the options: wrapped, bare, row and
// key_only.
std::unique_ptr<Encoder> MakeJsonEncoder(const EncoderOptions& options);

}  // namespace tidemark
