#include "sink/iceberg/key_index.h"

#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/sst_file_writer.h>
#include <rocksdb/table.h>

#include <filesystem>

#include "base/varint.h"
#include "base/wire.h"
#include "encode/avro/reader.h"
#include "store/rocksdb_options.h"

namespace tidemark::iceberg {
namespace {

constexpr size_t kBatchBytesMax = kMiB;
constexpr size_t kIndexFileBytes = 64 * kMiB;
constexpr uint32_t kNumbersReserved = 1024;
constexpr int kStepsMax = 16;

std::string SpacePrefix(uint32_t space) {
  std::string prefix;
  AppendBigEndian(space, prefix);
  return prefix;
}

// Space zero holds the tables' records, and the next free number under kNumberRecord. An index of
// another format lacks that name, and so is built again.
std::string RecordKey(std::string_view name) { return SpacePrefix(0).append(name); }
constexpr std::string_view kNumberRecord = "format 1";

rocksdb::Options IndexOptions() {
  rocksdb::Options options;
  options.create_if_missing = true;
  options.compression = rocksdb::kNoCompression;
  options.write_buffer_size = 8 * kMiB;
  options.level_compaction_dynamic_level_bytes = true;
  options.level0_file_num_compaction_trigger = 6;
  options.max_open_files = 64;
  options.max_manifest_file_size = 4 * kMiB;
  options.allow_fallocate = false;
  options.avoid_flush_during_shutdown = true;
  store::SetCommonOptions(options);
  rocksdb::BlockBasedTableOptions table;
  table.block_size = 16 * kKiB;
  table.block_cache = rocksdb::NewLRUCache(8 * kMiB, 0);
  table.cache_index_and_filter_blocks = true;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  return options;
}

// Copies a batch, whose keys are in order, to a file.
class BatchCopier final : public rocksdb::WriteBatch::Handler {
 public:
  explicit BatchCopier(rocksdb::SstFileWriter& file) : file_(file) {}

  rocksdb::Status PutCF(uint32_t /*family*/, const rocksdb::Slice& key,
                        const rocksdb::Slice& value) override {
    return file_.Put(key, value);
  }
  rocksdb::Status DeleteCF(uint32_t /*family*/, const rocksdb::Slice& key) override {
    return file_.Delete(key);
  }

 private:
  rocksdb::SstFileWriter& file_;
};

}  // namespace

KeyIndex::KeyIndex(const SpillDirectory& directory, std::string feed_id)
    : directory_(directory), feed_id_(std::move(feed_id)) {}

KeyIndex::~KeyIndex() {
  db_.reset();
  std::error_code ignored;
  if (!path_.empty() && (is_damaged_ || directory_.is_shared()))
    std::filesystem::remove_all(path_, ignored);
}

Status KeyIndex::Checked(const rocksdb::Status& status) {
  if (status.ok()) return {};
  const std::string action = "cannot use the key index in " + path_;
  if (status.IsNoSpace()) return SystemError(action, ENOSPC);
  is_damaged_ = true;
  return Error{action + ": " + status.ToString(), "it is built again; nothing is lost",
               Retry::kWithBackoff};
}

Status KeyIndex::Open() {
  if (db_ != nullptr) return {};
  path_ = directory_.CacheOf(feed_id_);
  if (directory_.is_shared()) {
    directory_.RemoveCaches(feed_id_ + "-");
    if (mkdtemp(path_.append("-XXXXXX").data()) == nullptr) {
      const int cause = errno;
      return SystemError("cannot create " + std::exchange(path_, {}), cause);
    }
  }
  std::string next;
  const auto open = [&]() -> Status {
    TM_TRY(CreateDirectories(path_, 0700));
    rocksdb::DB* db = nullptr;
    const rocksdb::Status opened = rocksdb::DB::Open(IndexOptions(), path_, &db);
    db_.reset(db);
    return Checked(opened);
  };
  const bool is_usable = std::filesystem::exists(path_ + "/CURRENT") && open() &&
                         db_->Get({}, RecordKey(kNumberRecord), &next).ok() &&
                         WireReader(next).Read<uint32_t>() < INT32_MAX;
  if (!is_usable) {
    db_.reset();
    is_damaged_ = false;
    std::error_code ignored;
    for (std::filesystem::directory_iterator entry(path_, ignored), end; entry != end;
         entry.increment(ignored))
      std::filesystem::remove_all(entry->path(), ignored);
    TM_TRY(open());
  }
  next_number_ = reserved_until_ = is_usable ? WireReader(next).Read<uint32_t>() : 1;
  return {};
}

// Entries may outlive their file, so a number must never come again, even after a power cut.
Result<uint32_t> KeyIndex::NewNumber() {
  TM_TRY(Open());
  if (next_number_ == reserved_until_) {
    rocksdb::WriteOptions synced;
    synced.sync = true;
    TM_TRY(Checked(db_->Put(synced, RecordKey(kNumberRecord),
                            SpacePrefix(reserved_until_ + kNumbersReserved))));
    reserved_until_ += kNumbersReserved;
  }
  return next_number_++;
}

Result<std::optional<std::string>> KeyIndex::ReadRecord(const std::string& table) {
  TM_TRY(Open());
  std::string record;
  const rocksdb::Status read = db_->Get({}, RecordKey(table), &record);
  if (read.IsNotFound()) return std::nullopt;
  TM_TRY(Checked(read));
  return record;
}

Status KeyIndex::WriteRecord(const std::string& table, std::string_view record) {
  return Checked(db_->Put({}, RecordKey(table), record));
}

Status KeyIndex::Remove(const std::string& table, uint32_t space) {
  rocksdb::WriteBatch batch;
  TM_TRY(Checked(batch.Delete(RecordKey(table))));
  TM_TRY(Checked(batch.DeleteRange(SpacePrefix(space), SpacePrefix(space + 1))));
  return Checked(db_->Write({}, &batch));
}

struct KeyIndex::Pass::Bound : rocksdb::Slice {
  using Slice::Slice;
};

KeyIndex::Pass::Pass(KeyIndex& index, uint32_t space)
    : index_(index),
      key_(SpacePrefix(space)),
      end_(SpacePrefix(space + 1)),
      bound_(std::make_unique<Bound>(end_)),
      batch_(std::make_unique<rocksdb::WriteBatch>()) {
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = bound_.get();
  iterator_.reset(index.db_->NewIterator(options));
}

KeyIndex::Pass::~Pass() = default;

// A step costs less than a seek, so some steps are tried first. Their number grows while they reach
// the key, and shrinks while they do not.
Status KeyIndex::Pass::Seek() {
  const auto is_behind = [&] { return iterator_->Valid() && iterator_->key().compare(key_) < 0; };
  if (std::exchange(has_sought_, true)) {
    if (!is_behind()) return {};
    for (int step = 0; step <= steps_; ++step) {
      iterator_->Next();
      if (is_behind()) continue;
      steps_ = std::min(steps_ + 2, kStepsMax);
      return iterator_->Valid() ? Status() : index_.Checked(iterator_->status());
    }
    steps_ = std::max(steps_ - 1, 0);
  }
  iterator_->Seek(key_);
  return index_.Checked(iterator_->status());
}

Status KeyIndex::Pass::Find(std::string_view key, std::vector<Location>& locations) {
  key_.resize(end_.size());
  key_ += key;
  locations.clear();
  TM_TRY(Seek());
  was_found_ = iterator_->Valid() && iterator_->key() == key_;
  for (auto rest = was_found_ ? iterator_->value().ToStringView() : ""; !rest.empty();) {
    const auto file = TakeAvroLong(rest);
    const auto row = TakeAvroLong(rest);
    if (!file || !row) return index_.Checked(rocksdb::Status::Corruption("an entry is cut short"));
    locations.push_back({static_cast<uint32_t>(*file), static_cast<uint32_t>(*row)});
  }
  return {};
}

Status KeyIndex::Pass::Set(std::span<const Location> locations) {
  if (locations.empty() && !was_found_) return {};
  value_.Clear();
  for (const auto [file, row] : locations) {
    AppendZigZag(file, value_);
    AppendZigZag(row, value_);
  }
  if (file_ != nullptr) {
    TM_TRY(
        index_.Checked(locations.empty() ? file_->Delete(key_) : file_->Put(key_, value_.view())));
    return file_->FileSize() < kIndexFileBytes ? Status() : IngestFile();
  }
  TM_TRY(
      index_.Checked(locations.empty() ? batch_->Delete(key_) : batch_->Put(key_, value_.view())));
  return batch_->GetDataSize() < kBatchBytesMax ? Status() : WriteFile();
}

Status KeyIndex::Pass::WriteFile() {
  constexpr bool kLeavesPageCache = false;
  file_ = std::make_unique<rocksdb::SstFileWriter>(rocksdb::EnvOptions(), index_.db_->GetOptions(),
                                                   nullptr, kLeavesPageCache);
  // A file that a crash has left may be linked into the index.
  const std::string path = index_.path_ + "/next";
  unlink(path.c_str());
  TM_TRY(index_.Checked(file_->Open(path)));
  BatchCopier copier(*file_);
  TM_TRY(index_.Checked(batch_->Iterate(&copier)));
  batch_->Clear();
  return {};
}

Status KeyIndex::Pass::IngestFile() {
  TM_TRY(index_.Checked(file_->Finish()));
  file_.reset();
  rocksdb::IngestExternalFileOptions options;
  options.move_files = true;
  options.write_global_seqno = false;
  TM_TRY(index_.Checked(index_.db_->SyncWAL()));
  return index_.Checked(index_.db_->IngestExternalFile({index_.path_ + "/next"}, options));
}

Status KeyIndex::Pass::Finish() {
  if (file_ != nullptr) return IngestFile();
  return batch_->Count() == 0 ? Status() : index_.Checked(index_.db_->Write({}, batch_.get()));
}

}  // namespace tidemark::iceberg
