#include "feed/metered_sink.h"

#include "base/text.h"
#include "base/utf8.h"

namespace tidemark {
namespace {

constexpr Duration kSampleInterval = std::chrono::milliseconds(500);
constexpr size_t kSampledBytesMax = kKiB;

// Encodes one row for the sample. Returns no message for a notice, or for a row so large that it
// would take long.
MessageBatch AsJson(std::string_view packed) {
  MessageBatch json;
  if (packed.empty() || packed.size() > kMiB || IsNotice(PackedOperationOf(packed))) return json;
  if (!MakeJsonEncoder({.updated = true})->Encode(RowReader().Unpack(packed), json)) return {};
  return json;
}

}  // namespace

void MeteredSink::Count(const EncodedEvent& event) {
  const Instant now = MonotonicNow();
  meter_.Enter(Stage::kSource, now);
  if (!event.oldest) return;
  const MessageBatch& batch = event.batch;
  meter_.Accept(CountByTable(batch), takes_rows_ ? batch.rows.size_bytes() : batch.bytes.size(),
                event.has_scanned_rows ? std::nullopt : event.oldest);
  if (now < sample_due_) return;
  sample_due_ = now + kSampleInterval;
  Sample(batch);
}

uint64_t MeteredSink::CountByTable(const MessageBatch& batch) {
  uint64_t all = 0;
  const TableVersion* last = nullptr;
  uint64_t* own = nullptr;
  const auto count = [&](const TableVersion* table) {
    if (std::exchange(last, table) != table) own = &unflushed_[table->table_id];
    ++*own;
    ++all;
  };
  if (!takes_rows_) {
    for (const Message& message : batch.messages) count(message.table);
    return all;
  }
  for (size_t offset = 0; offset < batch.rows.size_bytes();) {
    const std::string_view packed = batch.rows.PackedAt(offset);
    if (!IsNotice(PackedOperationOf(packed))) count(PackedTableOf(packed));
    offset += packed.size();
  }
  return all;
}

void MeteredSink::Sample(const MessageBatch& batch) {
  const MessageBatch json = AsJson(is_text_ || batch.rows.empty() ? "" : batch.rows.PackedAt(0));
  const MessageBatch& text = is_text_ ? batch : json;
  if (text.messages.empty()) return;
  const Message& message = text.messages.front();
  meter_.AddSample({Timestamp::Now(), message.table->topic,
                    AsUtf8(Abbreviate(text.Key(message), kSampledBytesMax / 4)),
                    AsUtf8(Abbreviate(text.Value(message), kSampledBytesMax))});
}

template <typename Call>
Status MeteredSink::Await(Call call) {
  meter_.Enter(Stage::kSink);
  TM_TRY(call());
  meter_.Enter(Stage::kSource);
  return {};
}

Status MeteredSink::Emit(MessageBatch batch, const std::stop_token& stop) {
  return Await([&] { return sink_.Emit(std::move(batch), stop); });
}

Status MeteredSink::Flush(const std::stop_token& stop) {
  TM_TRY(Await([&] { return sink_.Flush(stop); }));
  // A sink that keeps checkpoints has delivered nothing until it commits.
  if (sink_.keeper() == nullptr) meter_.Confirm(std::exchange(unflushed_, {}));
  return {};
}

Status MeteredSink::Commit(const std::string& checkpoint, Timestamp resolved, bool is_interim,
                           const std::stop_token& stop) {
  TM_TRY(Await([&] { return sink_.keeper()->Commit(checkpoint, resolved, is_interim, stop); }));
  meter_.AcceptOther();
  meter_.Confirm(std::exchange(unflushed_, {}));
  return {};
}

Status MeteredSink::EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                                 const std::stop_token& stop) {
  meter_.AcceptOther();
  return Await([&] { return sink_.EmitResolved(resolved, message_for, stop); });
}

}  // namespace tidemark
