#include "feed/aggregator.h"

#include <fmt/format.h>

#include <algorithm>

#include "sink/sink.h"
#include "source/batch_writer.h"

namespace tidemark {
namespace {

constexpr size_t kRoomMax = 2 * kMiB;

// A scan leaves a cell unavailable only if its server has refused to send it.
Status CheckScanned(const Row& row) {
  const auto cell = std::ranges::find_if(row.cells, &Cell::is_unavailable);
  if (cell == row.cells.end()) return {};
  return Error{fmt::format("the server cannot send its {}, which is too large or no valid text",
                           row.table->columns[cell - row.cells.begin()].name),
               "correct that value", Retry::kAfterRemedy, ErrorKind::kUnfitRow};
}

bool RetiresVersion(const Row& row) {
  return row.operation == Operation::kDefine
             ? row.before_table != nullptr
             : row.operation == Operation::kDrop && row.cells.empty();
}

}  // namespace

Result<EncodedEvent> Aggregator::Encode(BufferedEvent buffered) {
  TM_ASSIGN(Event event, std::move(buffered.event));
  RowBatch& rows = event.rows;
  const size_t source_bytes = rows.size_bytes();
  const bool has_more = event.progress.has_more || source_bytes >= kFullBatchBytes;
  EncodedEvent encoded{.progress = std::move(event.progress),
                       .has_more = has_more,
                       .reservation = std::move(buffered.reservation)};
  MessageBatch& batch = encoded.batch;
  batch.is_background = encoded.progress.is_background;
  // Batches are much alike, so the last batch's sizes tell how much room to reserve.
  if (!rows.empty()) {
    batch.bytes.Room(std::min(source_bytes * last_.bytes / last_.source_bytes * 17 / 16, kRoomMax));
    batch.messages.reserve(
        std::min(source_bytes * last_.messages / last_.source_bytes, last_.messages) + 8);
  }
  if (const Status done = EncodeAll(rows, encoded); !done) {
    encoded.failure = done.error();
    encoded.progress = {.is_partial = true};
  }
  if (source_bytes > 0) last_ = {source_bytes, batch.bytes.size(), batch.messages.size()};
  // In the reservation, the messages take the place of the rows.
  const size_t held = encoded.reservation.bytes();
  const size_t kept = options_.keeps_rows ? rows.size_bytes() : 0;
  encoded.reservation.Resize(held - std::min(held, source_bytes) + kept + batch.bytes.size() +
                             batch.messages.capacity() * sizeof(Message));
  if (options_.keeps_rows) batch.rows = std::move(event.rows);
  return encoded;
}

// If the sink gets `rows` and the rules change any, they are replaced by what may leave of them.
[[gnu::flatten]] Status Aggregator::EncodeAll(RowBatch& rows, EncodedEvent& encoded) {
  std::optional<RowBatch> projected;
  Status done;
  for (size_t next = 0, start = 0; done; start = next) {
    const Row* row = reader_.Next(rows, next);
    if (row == nullptr) break;
    encoded.oldest = std::min(encoded.oldest.value_or(row->timestamp), row->timestamp);
    const bool is_scanned = row->operation == Operation::kScan;
    encoded.has_scanned_rows |= is_scanned;
    if (RetiresVersion(*row)) ++encoded.retired_versions;
    auto [leaving, status] = projector_.Project(*row);
    if (leaving != row && options_.keeps_rows && !projected) {
      projected.emplace().Reserve(rows.size_bytes());
      projected->AppendPacked(rows.packed().substr(0, start));
    }
    if (leaving == nullptr) {
      done = std::move(status);
      continue;
    }
    const size_t offset = projected ? projected->size_bytes() : start;
    if (projected) projected->Append(*leaving);
    if (is_scanned && status && HasUnavailable(leaving->cells)) status = CheckScanned(*row);
    done = status ? EncodeRow(*leaving, offset, encoded.batch)
                  : SetAside(*leaving, offset, status.error(), encoded.batch);
  }
  if (projected) rows = *std::move(projected);
  return done;
}

Status Aggregator::EncodeRow(const Row& row, size_t row_offset, MessageBatch& batch) {
  const size_t size = batch.bytes.size();
  const size_t count = batch.messages.size();
  const Status status =
      IsNotice(row.operation) ? EncodeNotice(row, batch) : EncodeChange(row, batch);
  for (Message& message : std::span(batch.messages).subspan(count)) message.row_offset = row_offset;
  if (status) return {};
  batch.bytes.Truncate(size);
  batch.messages.resize(count);
  return SetAside(row, row_offset, status.error(), batch);
}

Status Aggregator::EncodeChange(const Row& row, MessageBatch& batch) {
  if (!options_.sink_takes_rows) TM_TRY(CheckUtf8(row));
  // A copy only searches for an old row and does not store it, so only the new row must be UTF-8.
  if (options_.commits_snapshots && row.operation != Operation::kDelete)
    TM_TRY(CheckUtf8({.table = row.table, .cells = row.cells}));
  return encoder_->Encode(row, batch);
}

[[gnu::noinline]] Status Aggregator::EncodeNotice(const Row& notice, MessageBatch& batch) {
  if (options_.routes_all_rows) return {};
  if (notice.operation == Operation::kDefine) {
    if (notice.before_table == nullptr) batch.topic_changes.push_back({notice.table, true});
    return {};
  }
  if (notice.operation == Operation::kDrop) {
    if (notice.cells.empty()) batch.topic_changes.push_back({notice.table, false});
    if (!options_.sends_drops) return {};
  }
  const size_t count = batch.messages.size();
  TM_TRY(encoder_->EncodeNotice(notice, batch));
  for (const Message& message : std::span(batch.messages).subspan(count)) {
    if (!message.is_notice) continue;
    const bool is_whole = notice.cells.empty() || notice.place.partition != nullptr;
    batch.removals.push_back({notice.timestamp, is_whole && !options_.is_sharded});
  }
  return {};
}

[[gnu::noinline]] Status Aggregator::SetAside(const Row& row, size_t row_offset, const Error& error,
                                              MessageBatch& batch) const {
  if (error.kind != ErrorKind::kUnfitRow) return error;
  const Error reason =
      error.In(fmt::format("cannot encode key {} of {}", KeyLabel(row), row.table->topic));
  if (!options_.has_dead_letters) return SinkContext::WithoutDeadLetters(reason);
  batch.unfit.push_back({row_offset, reason});
  return {};
}

}  // namespace tidemark
