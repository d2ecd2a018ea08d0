#include "feed/dead_letter.h"

#include <fmt/format.h>

#include <set>

#include "base/json_string.h"
#include "base/log.h"
#include "base/text.h"
#include "base/utf8.h"
#include "encode/encoder.h"

namespace tidemark {
namespace {

// Inside a JSON string, this reads as a backslash and an x.
constexpr std::string_view kJsonByteEscape = R"(\\x)";

Error AtDeadLetters(const Error& error) { return error.In("dead_letter"); }

class DeadLetterSink final : public Sink {
 public:
  explicit DeadLetterSink(FeedMeter& meter) : meter_(meter) {}

  Status Open(const SinkChoice& sink, const SinkChoice& dead_letters, SinkContext context,
              const std::stop_token& stop) {
    // For a mirror, `diff` shows the old key of an update that has changed the key.
    encoder_ = MakeJsonEncoder({.updated = true,
                                .diff = context.encoding.shows_old_rows() || sink.takes_rows(),
                                .shard_in_value = context.encoding.is_sharded,
                                .shard = context.encoding.shard});
    SinkContext plain = context;
    plain.options = context.options.ForDeadLetters();
    plain.encoding = {};
    plain.set_aside = [](const Refusal& refusal, const auto& /*stop*/) { return refusal.reason; };
    TM_ASSIGN(letters_, dead_letters.open(dead_letters.uri, plain, stop).map_error(AtDeadLetters));
    takes_rows_ = sink.takes_rows();
    context.set_aside = std::bind_front(&DeadLetterSink::SetAside, this, true);
    TM_ASSIGN(sink_, sink.open(sink.uri, context, stop));
    if (sink_->Destination() != letters_->Destination()) return {};
    return Error{"dead_letter is the feed's own sink", "give it another directory, topic or URL"};
  }

  std::string Destination() const override { return sink_->Destination(); }
  std::string ExclusiveOutput() const override { return sink_->ExclusiveOutput(); }
  std::set<std::string> TopicsRemovedWhole() const override { return sink_->TopicsRemovedWhole(); }
  std::shared_ptr<CopyReader> MakeCopyReader() const override { return sink_->MakeCopyReader(); }
  bool has_shown_rows() const override { return sink_->has_shown_rows(); }
  bool commits_at_flush() const override { return sink_->commits_at_flush(); }
  CheckpointKeeper* keeper() override { return sink_->keeper(); }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    const SinkRun of_letters{.feed_id = run.feed_id,
                             .epoch = run.epoch,
                             .topics = run.topics,
                             .source = run.source,
                             .is_durable = run.is_durable};
    TM_TRY(letters_->Start(of_letters, stop).map_error(AtDeadLetters));
    return sink_->Start(run, stop);
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    if (!batch.topic_changes.empty()) {
      TM_TRY(letters_->Emit({.topic_changes = batch.topic_changes}, stop).map_error(AtDeadLetters));
    }
    for (const UnfitRow& row : batch.unfit) {
      TM_TRY(SetAside(takes_rows_, {batch.rows.PackedAt(row.row_offset), 0, row.reason}, stop));
    }
    return sink_->Emit(std::move(batch), stop);
  }

  bool Hasten() override {
    const bool wants_more = sink_->Hasten();
    return letters_->Hasten() || wants_more;
  }

  Status Flush(const std::stop_token& stop) override {
    TM_TRY(sink_->Flush(stop));  // First, since this flush may set more rows aside.
    TM_TRY(letters_->Flush(stop).map_error(AtDeadLetters));
    if (count_ > 0) {
      LogWarning("{} {} gone to the dead letters; the last because {}", count_,
                 count_ == 1 ? "row has" : "rows have", last_cause_);
    }
    count_ = 0;
    return {};
  }

  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    return sink_->EmitResolved(resolved, message_for, stop);
  }

  void SetLowerBound(Timestamp bound) override {
    sink_->SetLowerBound(bound);
    letters_->SetLowerBound(bound);
  }

 private:
  // Sends a refused row to the dead letters. If the row has no message, the letter gives the size
  // of its JSON. `is_counted` says that the meter has counted the row as sent.
  Status SetAside(bool is_counted, const Refusal& refusal, const std::stop_token& stop) {
    const Row& row = reader_.Unpack(refusal.packed_row);
    MessageBatch json;
    TM_TRY(encoder_->Encode(row, json));
    const std::string key = AsUtf8(json.Key(json.messages.front()), kJsonByteEscape);
    const std::string value = AsUtf8(json.Value(json.messages.front()), kJsonByteEscape);

    MessageBatch letter;
    Bytes& out = letter.bytes;
    out.Append(key);
    out.Append(fmt::format(R"({{"key": {}, "reason": {}, "size": {}, "topic": {}, "value": )",
                           key.empty() ? "null" : key, JsonString(AsUtf8(refusal.reason.cause)),
                           refusal.bytes == 0 ? json.bytes.size() : refusal.bytes,
                           JsonString(row.table->topic)));
    out.Append(value);
    out.Append('}');
    letter.messages.push_back({row.table, 0, key.size(), out.size() - key.size()});
    // The feed's own messages may all go to other topics, as an outbox's do.
    letter.topic_changes.push_back({row.table, true});
    meter_.SetAside({Timestamp::Now(), row.table->topic, AsUtf8(Abbreviate(key, 256)),
                     AsUtf8(Abbreviate(refusal.reason.cause, kKiB))},
                    is_counted ? std::optional(row.table->table_id) : std::nullopt, refusal.bytes);
    ++count_;
    last_cause_ = refusal.reason.cause;
    return letters_->Emit(std::move(letter), stop).map_error(AtDeadLetters);
  }

  FeedMeter& meter_;
  std::unique_ptr<Encoder> encoder_;
  RowReader reader_;
  bool takes_rows_ = false;
  size_t count_ = 0;  // Since the last flush.
  std::string last_cause_;
  std::unique_ptr<Sink> letters_;
  std::unique_ptr<Sink> sink_;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenWithDeadLetters(const SinkChoice& sink,
                                                  const SinkChoice& dead_letters,
                                                  SinkContext context, FeedMeter& meter,
                                                  const std::stop_token& stop) {
  auto both = std::make_unique<DeadLetterSink>(meter);
  TM_TRY(both->Open(sink, dead_letters, std::move(context), stop));
  return both;
}

}  // namespace tidemark
