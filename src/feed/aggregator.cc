#include "feed/aggregator.h"

#include <fmt/format.h>

#include "sink/sink.h"

namespace tidemark {

Result<EncodedEvent> Aggregator::Encode(BufferedEvent buffered) {
  TM_ASSIGN(Event event, std::move(buffered.event));
  const RowBatch& rows = event.rows;
  EncodedEvent encoded{.progress = std::move(event.progress),
                       .reservation = std::move(buffered.reservation)};
  MessageBatch& batch = encoded.batch;
  if (!rows.empty()) batch.bytes.Room(rows.size_bytes() * 3 / 2);
  for (size_t next = 0, start = 0; const Row *row = reader_.Next(rows, next); start = next) {
    encoded.oldest = std::min(encoded.oldest.value_or(row->timestamp), row->timestamp);
    TM_TRY(EncodeRow(*row, start, batch));
  }

  // The messages take the place of the rows.
  const size_t held = encoded.reservation.bytes();
  const size_t freed = keeps_rows_ ? 0 : std::min(held, rows.size_bytes());
  encoded.reservation.Resize(held - freed + batch.bytes.size() +
                             batch.messages.capacity() * sizeof(Message));
  if (keeps_rows_) batch.rows = std::move(event.rows);
  return encoded;
}

Status Aggregator::EncodeRow(const Row& row, size_t row_offset, MessageBatch& batch) {
  const size_t size = batch.bytes.size();
  const size_t count = batch.messages.size();
  Status status = encoder_->Encode(row, batch);
  for (Message& message : std::span(batch.messages).subspan(count)) message.row_offset = row_offset;
  if (status || status.error().kind != ErrorKind::kUnfitRow) return status;

  const Error reason =
      status.error().In(fmt::format("cannot encode key {} of {}", KeyLabel(row), row.table->topic));
  if (!has_dead_letters_) return SinkContext::WithoutDeadLetters(reason);
  batch.bytes.Truncate(size);
  batch.messages.resize(count);
  batch.unfit.push_back({row_offset, reason});
  return {};
}

}  // namespace tidemark
