#pragma once

#include <memory>
#include <optional>

#include "encode/encoder.h"
#include "feed/buffer.h"

namespace tidemark {

struct EncodedEvent {
  MessageBatch batch;
  std::optional<Timestamp> oldest;  // Of its rows, if it has any.
  Progress progress;
  Reservation reservation;
};

// Encodes whole events. Several work side by side, each on its own thread, and their results are
// put back in buffer order, so the sink sees the source's order and no key needs an owner.
class Aggregator {
 public:
  Aggregator(const Options& options, std::unique_ptr<Encoder> encoder)
      : keeps_rows_(options.keeps_rows()),
        has_dead_letters_(!options.dead_letter.empty()),
        encoder_(std::move(encoder)) {}

  Result<EncodedEvent> Encode(BufferedEvent buffered);

 private:
  Status EncodeRow(const Row& row, size_t row_offset, MessageBatch& batch);

  bool keeps_rows_;
  bool has_dead_letters_;
  std::unique_ptr<Encoder> encoder_;
  RowReader reader_;
};

}  // namespace tidemark
