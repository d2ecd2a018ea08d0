#include "feed/aggregator.h"

#include <algorithm>

namespace tidemark {

Result<EncodedEvent> Aggregator::Encode(BufferedEvent buffered) {
  const RowBatch& rows = buffered.event.rows;
  EncodedEvent encoded{.progress = std::move(buffered.event.progress),
                       .reservation = std::move(buffered.reservation)};
  if (!rows.empty()) encoded.batch.bytes.Room(rows.size_bytes() * 3 / 2);
  size_t offset = 0;
  while (const Row* row = reader_.Next(rows, offset)) {
    encoded.oldest = std::min(encoded.oldest.value_or(row->timestamp), row->timestamp);
    TM_TRY(encoder_->Encode(*row, encoded.batch));
  }
  return encoded;
}

}  // namespace tidemark
