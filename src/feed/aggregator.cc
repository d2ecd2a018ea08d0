#include "feed/aggregator.h"

#include <algorithm>

namespace tidemark {

Result<EncodedEvent> Aggregator::Encode(BufferedEvent buffered) {
  TM_ASSIGN(Event event, std::move(buffered.event));
  const RowBatch& rows = event.rows;
  EncodedEvent encoded{.progress = std::move(event.progress),
                       .reservation = std::move(buffered.reservation)};
  if (!rows.empty()) encoded.batch.bytes.Room(rows.size_bytes() * 3 / 2);
  size_t offset = 0;
  while (const Row* row = reader_.Next(rows, offset)) {
    encoded.oldest = std::min(encoded.oldest.value_or(row->timestamp), row->timestamp);
    TM_TRY(encoder_->Encode(*row, encoded.batch));
  }
  // The messages take the place of the rows.
  const size_t held = encoded.reservation.bytes();
  encoded.reservation.Resize(held - std::min(held, rows.size_bytes()) + encoded.batch.bytes.size() +
                             encoded.batch.messages.capacity() * sizeof(Message));
  return encoded;
}

}  // namespace tidemark
