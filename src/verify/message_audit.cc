#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "columnar/feed_file.h"
#include "encode/avro/reader.h"
#include "encode/encoder.h"
#include "job/outflow.h"
#include "verify/audit.h"
#include "verify/database.h"
#include "verify/history.h"

namespace tidemark::verify {
namespace {

// Returns the options for encoding the table's own rows. They write each cell as the feed does, put
// the key in the value, and register no schema.
EncoderOptions ForSourceRows(EncoderOptions options, uint32_t shard) {
  options.shard = shard;
  if (options.envelope == Envelope::kBare) options.envelope = Envelope::kWrapped;
  options.key_in_value |= options.format != Format::kParquet;
  options.diff = options.debezium.has_schemas = false;
  options.schema_registry.clear();
  return options;
}

// Gives one table's encoded values as JSON, as a readback would.
class JsonReading {
 public:
  explicit JsonReading(Format format) : format_(format) {}

  // The result is valid until the next call.
  Result<std::string_view> Read(std::string_view value, const std::string* schema) {
    if (schema == nullptr) return value;
    const bool is_new = std::exchange(schema_, schema) != schema;
    json_.Clear();
    if (format_ == Format::kParquet) {
      if (is_new) {
        TM_ASSIGN(parquet_, columnar::FeedFileSchema::Parse(*schema));
      }
      json_.Append(parquet_.AsMessage(value));
      return json_.view();
    }
    if (is_new) {
      TM_ASSIGN(avro_, AvroSchema::Parse(*schema));
    }
    TM_TRY(avro_.TakeAsJson(value, json_));
    return json_.view();
  }

 private:
  const Format format_;
  const std::string* schema_ = nullptr;
  AvroSchema avro_;
  columnar::FeedFileSchema parquet_;
  Bytes json_;
};

Result<std::unique_ptr<MessageReadback>> ReadBack(const Subject& subject, const SinkChoice& sink,
                                                  SinkContext context,
                                                  const std::vector<TableVersion>& tables,
                                                  bool awaits_resolved) {
  const auto on_unreadable = [&report = subject.report](const std::string& place,
                                                        const std::string& cause) {
    report.Fault(place, "", cause);
  };
  return sink.kind.read_messages(
      {sink.uri, std::move(context), tables, subject.request.files_dir,
       awaits_resolved && subject.sources.size() > 1, awaits_resolved, on_unreadable},
      subject.stop);
}

class MessageAudit final : public Audit {
 public:
  MessageAudit(const Subject& subject, std::vector<TableVersion> tables,
               std::unique_ptr<MessageReadback> output)
      : subject_(subject), tables_(std::move(tables)), output_(std::move(output)) {}

  Status Run() override {
    // Judge even if the feed has stalled, since the faults in the output alone are still worth
    // knowing.
    Status read = Read();
    if (!read && !is_stalled_) return read;
    TM_TRY(history_.Judge());
    return read;
  }

 private:
  // A table is read after one resolved timestamp and before another, so each of its rows has to be
  // in one of the states that the output gives between the two.
  Status Read() {
    TM_TRY(CatchUp());
    const bool is_complete = subject_.request.wait_max == Duration::zero();
    const Timestamp settled =
        is_complete ? Timestamp{INT64_MAX} : history_.Resolved(output_->streams()).first;
    std::set<std::string> compared;
    for (uint32_t shard = 0; shard < subject_.sources.size(); ++shard) {
      TM_ASSIGN(const auto tables, ListTables(subject_.sources[shard], subject_.spec));
      for (const TableVersion& table : tables) {
        if (std::ranges::count(tables_, table.topic, &TableVersion::topic) == 0) {
          subject_.report.summary().uncompared.insert(table.topic + " is not compared");
          continue;
        }
        if (const auto reason = table.key.empty()
                                    ? table.topic + " is not compared, since it has no key"
                                    : FindUncompared(table)) {
          subject_.report.summary().uncompared.insert(*reason);
          continue;
        }
        TM_TRY(ReadSourceRows(shard, table));
        compared.insert(table.topic);
      }
    }
    if (!is_complete) TM_TRY(CatchUp());
    TM_TRY(ReadDeadLetters());
    for (const std::string& topic : compared) history_.Compare(topic, settled);
    return {};
  }

  // Reads the output until it includes every change that has committed by now.
  Status CatchUp() {
    const Duration wait_max = subject_.request.wait_max;
    TM_ASSIGN(Timestamp wanted, TimeAt(subject_.sources));
    const MessageReadback::Visit visit = std::bind_front(&MessageAudit::Take, this);
    for (bool is_at_end = false; !is_at_end;) {
      TM_ASSIGN(is_at_end, output_->ReadMore(visit, subject_.stop));
    }
    if (wait_max == Duration::zero()) return {};
    auto [reached, highest] = history_.Resolved(output_->streams());
    // If the source's clock was set back, the feed's timestamps are ahead of it.
    wanted = std::max(wanted, highest.Next());
    for (Instant deadline = MonotonicNow() + wait_max; reached < wanted;) {
      subject_.report.Show("waiting for a resolved timestamp", 0);
      for (const Instant read_until = MonotonicNow() + std::chrono::milliseconds(50);
           MonotonicNow() < read_until;) {
        TM_TRY(output_->ReadMore(visit, subject_.stop));
      }
      const Timestamp before = std::exchange(reached, history_.Resolved(output_->streams()).first);
      if (reached > before) deadline = MonotonicNow() + wait_max;
      is_stalled_ = MonotonicNow() > deadline;
      if (is_stalled_) return NotResolved(reached, wanted);
    }
    return {};
  }

  // In a feed without a scan, only a dead letter tells a row that was set aside from one that has
  // never changed.
  Status ReadDeadLetters() {
    const JobSpec& feed = subject_.spec;
    if (!feed.dead_letters || feed.options.source.initial_scan != InitialScan::kNo) return {};
    if (feed.dead_letters->kind.read_messages == nullptr) return {};
    auto letters = ReadBack(subject_, *feed.dead_letters, {}, tables_, false);
    if (!letters) {
      subject_.report.summary().uncompared.insert(letters.error().In("dead_letter").cause);
      return {};
    }
    const auto take = [this](const DeliveredMessage& delivery) {
      const auto entry = decoder_.DecodeDeadLetter(delivery.value);
      return entry ? history_.AddDelivered({}, *entry) : Status();
    };
    for (bool is_at_end = false; !is_at_end;) {
      TM_ASSIGN(is_at_end, (*letters)->ReadMore(take, subject_.stop));
    }
    return {};
  }

  Status Take(const DeliveredMessage& delivery) {
    Report& report = subject_.report;
    report.Step("reading messages", report.summary().messages);
    const auto entry = decoder_.Decode(delivery.key, delivery.value);
    if (entry) return history_.AddDelivered(delivery, *entry);
    report.Fault(fmt::format("{}:{}", delivery.place, delivery.position), "", entry.error().cause);
    return {};
  }

  Status ReadSourceRows(uint32_t shard, const TableVersion& whole) {
    const TableVersion& table = OutputOf(whole);
    const EncoderOptions options = ForSourceRows(subject_.spec.options.encoder, shard);
    TM_ASSIGN(const EncoderFactory make_encoder, OpenEncoding(options, {}, {table}, subject_.stop));
    const auto encoder = make_encoder(subject_.stop);
    Decoder decoder(options, columns_);
    JsonReading reading(options.format);
    MessageBatch batch;
    const auto add = [&](std::span<const Cell> cells, const Status& computed) -> Status {
      subject_.report.Step("reading the tables", subject_.report.summary().source_rows);
      batch.bytes.Clear();
      batch.messages.clear();
      const Row row{Operation::kScan, {1}, &table, cells};
      Status encoded = computed ? CheckUtf8(row) : computed;
      if (encoded) encoded = encoder->Encode(row, batch);
      if (!encoded && encoded.error().kind == ErrorKind::kUnfitRow) {
        subject_.report.Difference(table.topic, KeyLabel(row),
                                   "no message can hold it: " + encoded.error().cause);
        return {};
      }
      TM_TRY(encoded);
      const Message& message = batch.messages.front();
      TM_ASSIGN(const std::string_view json, reading.Read(batch.Value(message), message.schema));
      TM_ASSIGN(const Entry entry, decoder.Decode("", json));
      return history_.AddSourceRow(table.topic, entry);
    };
    const Status read = ReadOutput(subject_.sources[shard], subject_.spec, whole, false, add);
    if (!read) return read.error().In("cannot read " + table.topic);
    return {};
  }

  const Subject& subject_;
  const std::vector<TableVersion> tables_;  // The tables whose output is read.
  const std::unique_ptr<MessageReadback> output_;
  Names columns_;
  Decoder decoder_{subject_.spec.options.encoder, columns_};
  History history_{subject_.spec, subject_.request.space, columns_, subject_.report, subject_.stop};
  bool is_stalled_ = false;
};

}  // namespace

Result<std::unique_ptr<Audit>> OpenMessageAudit(const Subject& subject) {
  TM_ASSIGN(auto tables, ListTables(subject.sources.front(), subject.spec).map(OutputsOf));
  const JobSpec& spec = subject.spec;
  TM_ASSIGN(auto output, ReadBack(subject, spec.sink, {spec.options.sink, spec.options.encoder},
                                  tables, subject.request.wait_max != Duration::zero()));
  return std::make_unique<MessageAudit>(subject, std::move(tables), std::move(output));
}

}  // namespace tidemark::verify
