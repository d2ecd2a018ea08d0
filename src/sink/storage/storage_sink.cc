#include "sink/storage/storage_sink.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "base/file.h"
#include "base/text.h"
#include "sink/storage/compressor.h"
#include "sink/storage/file_name.h"

namespace tidemark {
namespace {

constexpr size_t kWriteBytes = 256 * kKiB;
constexpr size_t kReservationStepBytes = 64 * kKiB;
constexpr size_t kOpenFilesMax = 32;  // Each has a descriptor, and perhaps a compressor.

struct StorageConfig {
  std::string root;
  size_t file_bytes = 16 * kMiB;
  PartitionFormat partition_format = PartitionFormat::kDaily;
  std::string topic_prefix;
};

// The lines of one table version that are not yet in a published file. They stay in memory until
// there are enough to write, so quiet tables need no descriptor.
struct PendingFile {
  const TableVersion* table = nullptr;
  Bytes lines;
  size_t total_bytes = 0;
  std::optional<StagedFile> file;
  std::unique_ptr<Compressor> compressor;
};

class StorageSink final : public Sink {
 public:
  StorageSink(StorageConfig config, const SinkContext& context)
      : config_(std::move(config)),
        compression_(context.options.compression),
        memory_(*context.memory) {}

  std::string Destination() const override {
    return fmt::format(
        "file://{}?partition_format={}&topic_prefix={}", config_.root,
        std::array{"daily", "hourly", "flat"}.at(static_cast<size_t>(config_.partition_format)),
        config_.topic_prefix);
  }

  Status Start(const SinkRun& run, const std::stop_token& /*stop*/) override {
    owner_ = "tidemark-" + run.feed_id;
    namer_ = std::make_unique<FileNamer>(config_.partition_format, config_.topic_prefix,
                                         compression_, run);
    TM_TRY(CreateDirectories(config_.root));
    StagedFile::RemoveLeftovers(config_.root, owner_);
    TM_TRY(StagedFile::Create(config_.root, owner_));
    return {};
  }

  Status Emit(const MessageBatch& batch, const std::stop_token& /*stop*/) override {
    for (const Message& message : batch.messages) {
      PendingFile& pending = pending_[message.table->table_id];
      if (pending.table != message.table) {
        TM_TRY(Publish(pending));
        pending.table = message.table;
      }
      pending.lines.Append(batch.Value(message));
      pending.lines.Append('\n');
      pending.total_bytes += message.value_size + 1;
      line_bytes_ += message.value_size + 1;
      if (pending.total_bytes >= config_.file_bytes) {
        TM_TRY(Publish(pending));
      } else if (pending.lines.size() >= kWriteBytes) {
        TM_TRY(WriteOut(pending, false));
      }
      if (open_files_ > kOpenFilesMax || !Reserve()) TM_TRY(PublishAll());
    }
    return {};
  }

  Status Flush(const std::stop_token& /*stop*/) override { return PublishAll(); }

  Status EmitResolved(Timestamp resolved, std::string_view message,
                      const std::stop_token& /*stop*/) override {
    TM_ASSIGN(StagedFile marker, StagedFile::Create(config_.root, owner_));
    TM_TRY(marker.Write(message));
    TM_TRY(PublishAs(marker, namer_->Marker(resolved)));  // One that is there says the same.
    return {};
  }

  void SetLowerBound(Timestamp bound) override { lower_bound_ = bound; }

 private:
  bool Reserve() {
    // Twice, since a buffer may have twice the room that it uses.
    const size_t bytes = 2 * line_bytes_ + open_files_ * CompressorBytes(compression_);
    if (bytes <= memory_.bytes() || memory_.TryResize(bytes + kReservationStepBytes)) return true;
    // Or a small budget would make every file small.
    const bool is_least = open_files_ <= 1 && line_bytes_ <= kWriteBytes;
    if (is_least) memory_.Resize(bytes + kReservationStepBytes);
    return is_least;
  }

  Status WriteOut(PendingFile& pending, bool last) {
    if (!pending.file) {
      TM_ASSIGN(StagedFile file, StagedFile::Create(config_.root, owner_));
      pending.file.emplace(std::move(file));
      pending.compressor = MakeCompressor(compression_);
      ++open_files_;
    }
    Bytes compressed;
    if (pending.compressor) pending.compressor->Compress(pending.lines.view(), last, compressed);
    TM_TRY(pending.file->Write(pending.compressor ? compressed.view() : pending.lines.view()));
    line_bytes_ -= pending.lines.size();
    pending.lines.Clear();
    if (last || pending.lines.capacity() > 2 * kWriteBytes) pending.lines = {};
    return {};
  }

  // A file gets its name as it is published, so names only grow.
  Status Publish(PendingFile& pending) {
    if (pending.total_bytes == 0) return {};
    TM_TRY(WriteOut(pending, true));
    const std::string name = namer_->NextDataFile(lower_bound_, *pending.table);
    TM_ASSIGN(const bool is_new, PublishAs(*pending.file, name));
    if (!is_new) {
      return Error{
          fmt::format("the sink already has {}, so the feed's state is an older copy", name),
          "move the files away that were written after that copy was made"};
    }
    pending.file.reset();
    pending.compressor.reset();
    pending.total_bytes = 0;
    --open_files_;
    return {};
  }

  Status PublishAll() {
    for (auto& [table_id, pending] : pending_) TM_TRY(Publish(pending));
    memory_.Resize(0);
    return {};
  }

  Result<bool> PublishAs(StagedFile& file, const std::string& name) const {
    const std::filesystem::path path = config_.root + "/" + name;
    TM_TRY(CreateDirectories(path.parent_path()));
    return file.Publish(path);
  }

  const StorageConfig config_;
  const Compression compression_;
  Reservation memory_;
  std::string owner_;
  std::unique_ptr<FileNamer> namer_;
  Timestamp lower_bound_;
  std::map<uint32_t, PendingFile> pending_;  // By table.
  size_t line_bytes_ = 0;
  size_t open_files_ = 0;
};

Result<StorageConfig> ReadConfig(const Uri& uri) {
  TM_TRY(uri.CheckParameters({"file_size", "partition_format", "topic_prefix"}));
  const bool local = uri.scheme.ends_with("nodelocal")
                         ? uri.authority == "1" || uri.authority == "self"
                         : uri.authority.empty() || uri.authority == "localhost";
  if (!local || uri.path.empty()) {
    return Error{"a file sink needs an absolute path on this machine",
                 "write file:///var/lib/feed, with three slashes, or nodelocal://1/var/lib/feed"};
  }
  StorageConfig config{
      .root = (std::filesystem::path(uri.path) / "").lexically_normal().parent_path(),
      .topic_prefix = uri.Find("topic_prefix").value_or("")};
  if (const auto size = uri.Find("file_size")) {
    const auto bytes = ParseBytes(*size);
    if (!bytes) return bytes.error().In("file_size");
    config.file_bytes = *bytes;
  }
  const std::string format = uri.Find("partition_format").value_or("daily");
  if (format == "hourly") {
    config.partition_format = PartitionFormat::kHourly;
  } else if (format == "flat") {
    config.partition_format = PartitionFormat::kFlat;
  } else if (format != "daily") {
    return Error{fmt::format("partition_format cannot be '{}'", Abbreviate(format, 40)),
                 "use daily, hourly or flat"};
  }
  return config;
}

}  // namespace

Result<std::unique_ptr<Sink>> OpenFileSink(const Uri& uri, const SinkContext& context,
                                           const std::stop_token& /*stop*/) {
  TM_ASSIGN(StorageConfig config, ReadConfig(uri));
  return std::make_unique<StorageSink>(std::move(config), context);
}

}  // namespace tidemark
