#include "sink/storage/storage_sink.h"

#include <absl/container/flat_hash_map.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

#include "base/parallel.h"
#include "base/text.h"
#include "base/wait.h"
#include "columnar/parquet.h"
#include "sink/storage/file_name.h"
#include "sink/storage/framer.h"
#include "sink/storage/record_spill.h"

namespace tidemark {
namespace {

constexpr size_t kWriteBytes = 256 * kKiB;
constexpr size_t kReservationStepBytes = 64 * kKiB;
constexpr size_t kOpenFilesMax = 32;  // Each open file has a descriptor, and perhaps a compressor.

// In the order of PartitionFormat.
constexpr std::array<std::string_view, 4> kPartitionFormats{"daily", "hourly", "flat", "table"};

struct StorageConfig {
  size_t file_bytes = 16 * kMiB;
  PartitionFormat partition_format = PartitionFormat::kDaily;
  std::string topic_prefix;
};

// The records of one table version that are not yet in a published file. They stay in memory, or in
// the RecordSpill, until there are enough to write, so quiet tables need no descriptor.
struct PendingFile {
  const TableVersion* table = nullptr;
  const std::string* schema = nullptr;  // For Avro and Parquet.
  // Spilled records, which are older than `records`. Empty once there is a draft.
  std::vector<RecordSpill::Place> spilled;
  Bytes records;
  size_t count = 0;  // How many records are in `records`.
  size_t total_bytes = 0;
  std::unique_ptr<Draft> draft;
  std::unique_ptr<Framer> framer;
};

class StorageSink final : public Sink {
 public:
  StorageSink(StorageConfig config, const SinkContext& context, std::unique_ptr<Volume> volume)
      : config_(std::move(config)),
        volume_(std::move(volume)),
        format_{context.encoding.format, context.options.compression,
                context.spill.memory->limit_bytes()},
        shard_(context.options.shard),
        takes_dead_letters_(context.options.role == SinkRole::kDeadLetters),
        waits_out_faults_(context.options.reads_one_snapshot && volume_->can_repeat_publish()),
        on_stall_(context.on_stall),
        memory_(*context.spill.memory),
        record_spill_(context.spill) {}

  std::string Destination() const override {
    return fmt::format("{}?partition_format={}&topic_prefix={}", volume_->Name(),
                       kPartitionFormats.at(static_cast<size_t>(config_.partition_format)),
                       config_.topic_prefix);
  }

  // Only one feed may write here, since its .RESOLVED files would seem to cover another feed's
  // files too.
  std::string ExclusiveOutput() const override { return volume_->UniqueName(); }

  bool has_shown_rows() const override { return has_published_; }

  Status Start(const SinkRun& run, const std::stop_token& stop) override {
    namer_ = std::make_unique<FileNamer>(config_.partition_format, config_.topic_prefix,
                                         format_.Extension(), run, shard_);
    TM_TRY(volume_->Start(run.feed_id, stop));
    return takes_dead_letters_ ? Status() : volume_->Lock(run.feed_id);
  }

  Status Emit(MessageBatch batch, const std::stop_token& stop) override {
    for (const Message& message : batch.messages) {
      PendingFile& pending = PendingFor(message.table);
      if (pending.table != message.table || pending.schema != message.schema) {
        TM_TRY(Publish(pending, stop));
        pending.table = message.table;
        pending.schema = message.schema;
      }
      pending.records.Append(batch.Value(message));
      if (message.schema == nullptr) pending.records.Append('\n');
      const size_t bytes = message.value_size + (message.schema == nullptr ? 1 : 0);
      ++pending.count;
      pending.total_bytes += bytes;
      record_bytes_ += bytes;
      bool has_room = pending.total_bytes < config_.file_bytes;
      if (has_room && pending.records.size() >= kWriteBytes && CanWriteOut(pending)) {
        TM_ASSIGN(has_room, WriteOut(pending, false));
      }
      if (!has_room) TM_TRY(Publish(pending, stop));
      if (!Reserve() && !(SpillRecords() && Reserve())) TM_TRY(Flush(stop));
    }
    return {};
  }

  Status Flush(const std::stop_token& stop) override {
    std::vector<PendingFile*> finished;
    for (auto& [topic, pending] : pending_) {
      if (pending.total_bytes == 0) continue;
      TM_ASSIGN(const bool has_room, Finish(pending));
      finished.push_back(&pending);
      if (!has_room || finished.size() == volume_->files_at_once())
        TM_TRY(Name(std::exchange(finished, {}), stop));
    }
    TM_TRY(Name(finished, stop));
    TM_TRY(volume_->Sync());
    record_spill_.Clear();
    pending_by_version_.clear();
    pending_.clear();
    memory_.Resize(0);
    return {};
  }

  Status EmitResolved(Timestamp resolved, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    TM_ASSIGN(const std::string message, message_for(""));
    TM_ASSIGN(const auto marker, volume_->NewDraft());
    TM_TRY(marker->Write(message));
    // If the file exists already, it has the same contents.
    TM_TRY(marker->Publish(namer_->ResolvedFile(resolved), stop));
    return volume_->Sync();
  }

  void SetLowerBound(Timestamp bound) override { lower_bound_ = bound; }

 private:
  // A table and its successor share a topic, and so take turns at one file.
  PendingFile& PendingFor(const TableVersion* table) {
    PendingFile*& pending = pending_by_version_[table];
    if (pending == nullptr) pending = &pending_[table->topic];
    return *pending;
  }

  bool Reserve() {
    // Reserve twice the size, since a buffer may have twice the room that it uses.
    const size_t bytes = 2 * (record_bytes_ + record_spill_.places() * sizeof(RecordSpill::Place)) +
                         open_files_ * format_.FramerBytes();
    if (bytes <= memory_.bytes() || memory_.TryResize(bytes + kReservationStepBytes)) return true;
    // One open file with one write's worth of records may exceed the budget. Otherwise a small
    // budget would make every file small.
    const bool is_least =
        open_files_ <= 1 && record_bytes_ <= kWriteBytes && record_spill_.places() == 0;
    if (is_least) memory_.Resize(bytes + kReservationStepBytes);
    return is_least;
  }

  // Drafts leave half of the memory to the records.
  bool CanWriteOut(const PendingFile& pending) const {
    if (pending.draft != nullptr || open_files_ == 0) return true;
    return open_files_ < kOpenFilesMax &&
           (open_files_ + 1) * format_.FramerBytes() <= format_.memory_limit_bytes / 2;
  }

  // Moves the records of the files that have no draft to the RecordSpill. Without this, many tables
  // would mean a great many small files. Returns false if the spill has no room, or if little
  // memory would be freed.
  bool SpillRecords() {
    std::vector<PendingFile*> files;
    std::vector<RecordSpill::Run> runs;
    for (auto& [topic, pending] : pending_) {
      if (pending.draft != nullptr || pending.records.empty()) continue;
      files.push_back(&pending);
      runs.push_back({pending.records.view(), pending.count});
    }
    // A spill that frees little memory would have to be repeated at once.
    size_t bytes = 0;
    for (const RecordSpill::Run& run : runs) bytes += run.records.size();
    if (bytes < memory_.bytes() / 8) return false;
    const auto places = record_spill_.Put(runs);
    if (!places) return false;
    for (size_t index = 0; index < files.size(); ++index) {
      files[index]->spilled.push_back((*places)[index]);
      files[index]->records = {};
      files[index]->count = 0;
    }
    record_bytes_ -= bytes;
    return true;
  }

  // Returns whether the draft has room for more.
  Result<bool> WriteOut(PendingFile& pending, bool last) {
    if (pending.draft == nullptr) TM_TRY(OpenDraft(pending));
    TM_ASSIGN(const bool has_room,
              Write(pending, pending.records.view(), std::exchange(pending.count, 0), last));
    record_bytes_ -= pending.records.size();
    pending.records.Clear();
    if (last || pending.records.capacity() > 2 * kWriteBytes) pending.records = {};
    return has_room;
  }

  Status OpenDraft(PendingFile& pending) {
    TM_ASSIGN(pending.draft, volume_->NewDraft());
    TM_ASSIGN(pending.framer, format_.MakeFramer(pending.schema));
    ++open_files_;
    Bytes records;
    size_t count = 0;
    for (const RecordSpill::Place& place : pending.spilled) {
      TM_TRY(record_spill_.Take(place, records));
      count += place.count;
      if (records.size() < kWriteBytes && &place != &pending.spilled.back()) continue;
      TM_TRY(Write(pending, records.view(), std::exchange(count, 0), false));
      records.Clear();
    }
    pending.spilled = {};
    return {};
  }

  static Result<bool> Write(PendingFile& pending, std::string_view records, size_t count,
                            bool last) {
    Bytes scratch;
    TM_ASSIGN(const std::string_view bytes, pending.framer->Frame(records, count, last, scratch));
    return pending.draft->Write(bytes);
  }

  // Makes the file durable before the topic's next file appears. Otherwise a crash could keep the
  // later file and lose the earlier one.
  Status Publish(PendingFile& pending, const std::stop_token& stop) {
    if (pending.total_bytes == 0) return {};
    TM_TRY(Finish(pending));
    TM_TRY(Name({&pending}, stop));
    return volume_->Sync();
  }

  // Returns whether the volume has room for more drafts.
  Result<bool> Finish(PendingFile& pending) {
    TM_ASSIGN(const bool has_room, WriteOut(pending, true));
    pending.framer.reset();
    pending.draft->Finish();
    return has_room;
  }

  // A file gets its name as it is published, so names only grow.
  Status Name(const std::vector<PendingFile*>& files, const std::stop_token& stop) {
    std::vector<std::string> names;
    names.reserve(files.size());
    for (const PendingFile* file : files)
      names.push_back(namer_->NextDataFile(lower_bound_, *file->table));
    has_published_ |= !files.empty();
    TM_TRY(RunInParallel(files.size(), volume_->publishers(), [&](size_t index) {
      return PublishAs(names[index], *files[index]->draft, stop);
    }));
    for (PendingFile* file : files) {
      file->draft.reset();
      file->total_bytes = 0;
    }
    open_files_ -= files.size();
    return {};
  }

  Status PublishAs(const std::string& name, Draft& draft, const std::stop_token& stop) const {
    Result<bool> is_new = draft.Publish(name, stop);
    while (!is_new && waits_out_faults_ && !is_new.error().is_permanent()) {
      if (on_stall_ && !is_new.error().stopped()) on_stall_(is_new.error());
      TM_TRY(Sleep(std::chrono::seconds(2), stop));
      is_new = draft.Publish(name, stop);
    }
    if (!is_new) return is_new.error();
    if (*is_new) return {};
    return Error{fmt::format("the sink already has {}, so the feed's state is an older copy", name),
                 "move the files away that were written after that copy was made"};
  }

  const StorageConfig config_;
  const std::unique_ptr<Volume> volume_;
  const FileFormat format_;
  const uint32_t shard_;
  const bool takes_dead_letters_;
  const bool waits_out_faults_;
  const OnTransientError on_stall_;
  Reservation memory_;
  RecordSpill record_spill_;

  std::unique_ptr<FileNamer> namer_;
  Timestamp lower_bound_;
  std::map<std::string, PendingFile> pending_;  // By topic.
  absl::flat_hash_map<const TableVersion*, PendingFile*> pending_by_version_;
  size_t record_bytes_ = 0;
  size_t open_files_ = 0;
  bool has_published_ = false;
};

Result<StorageConfig> ReadStorageConfig(const Uri& uri) {
  StorageConfig config{.topic_prefix = uri.Find("topic_prefix").value_or("")};
  if (const auto size = uri.Find("file_size")) {
    const auto bytes = ParseBytes(*size);
    if (!bytes) return bytes.error().In("file_size");
    config.file_bytes = *bytes;
  }
  const std::string format = uri.Find("partition_format").value_or("daily");
  const auto* found = std::ranges::find(kPartitionFormats, format);
  if (found == kPartitionFormats.end()) {
    return Error{fmt::format("partition_format cannot be '{}'", Abbreviate(format, 40)),
                 "use daily, hourly, flat or table"};
  }
  config.partition_format = static_cast<PartitionFormat>(found - kPartitionFormats.begin());
  return config;
}

}  // namespace

Status CheckStorageParameters(const Uri& uri, std::vector<std::string_view> of_volume) {
  of_volume.insert(of_volume.end(), {"file_size", "partition_format", "topic_prefix"});
  return uri.CheckParameters(of_volume);
}

Result<std::unique_ptr<Sink>> MakeStorageSink(const Uri& uri, const SinkContext& context,
                                              std::unique_ptr<Volume> volume) {
  TM_ASSIGN(StorageConfig config, ReadStorageConfig(uri));
  if (context.encoding.format == Format::kParquet) TM_TRY(columnar::LoadParquet());
  return std::make_unique<StorageSink>(std::move(config), context, std::move(volume));
}

}  // namespace tidemark
