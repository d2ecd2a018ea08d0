#pragma once

#include <memory>
#include <optional>
#include <stop_token>

#include "encode/encoder.h"
#include "feed/buffer.h"
#include "rules/projector.h"
#include "spec/feed_options.h"

namespace tidemark {

// A source's event, with its rows encoded as messages.
struct EncodedEvent {
  MessageBatch batch;
  std::optional<Timestamp> oldest;  // The lowest timestamp of its rows, if it has any.
  Progress progress;
  bool has_more = false;  // More rows are at hand, as after a full batch.
  bool has_scanned_rows = false;
  size_t retired_versions = 0;  // How many table versions the event drops or replaces.
  Reservation reservation;
  // Set if encoding has failed at a row. `batch` then has only the rows before that one, and the
  // event has no progress.
  std::optional<Error> failure;
};

// Applies the feed's rules to whole events, and encodes them into messages. Each aggregator is for
// one thread. Several work side by side, and their results are put back in buffer order, so the
// sink sees the source's order and no key is tied to one aggregator.
class Aggregator {
 public:
  Aggregator(const FeedOptions& options, std::unique_ptr<Encoder> encoder,
             const std::stop_token& stop = {})
      : options_(options),
        encoder_(std::move(encoder)),
        projector_(options.projection, options.created, stop) {}

  Result<EncodedEvent> Encode(BufferedEvent buffered);

 private:
  Status EncodeAll(RowBatch& rows, EncodedEvent& encoded);
  Status EncodeRow(const Row& row, size_t row_offset, MessageBatch& batch);
  Status EncodeChange(const Row& row, MessageBatch& batch);
  Status EncodeNotice(const Row& notice, MessageBatch& batch);
  Status SetAside(const Row& row, size_t row_offset, const Error& error, MessageBatch& batch) const;

  FeedOptions options_;
  std::unique_ptr<Encoder> encoder_;
  Projector projector_;
  struct {
    size_t source_bytes = 2;
    size_t bytes = 3;
    size_t messages = 0;
  } last_;
  RowReader reader_;
};

}  // namespace tidemark
