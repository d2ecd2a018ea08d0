#include "store/engine.h"

#include <fmt/core.h>
#include <rocksdb/cache.h>
#include <rocksdb/db.h>
#include <rocksdb/table.h>

#include <filesystem>

#include "base/file.h"
#include "base/text.h"
#include "base/units.h"
#include "sql/sqlstate.h"
#include "store/rocksdb_options.h"
#include "store/time_hooks.h"

namespace tidemark::store {
namespace {

constexpr std::string_view kMagic = "tidemark-store ";
constexpr unsigned kFormatVersion = 1;

Status Check(const rocksdb::Status& status) {
  if (status.ok()) return {};
  if (status.IsCorruption()) {
    return SqlError(sqlstate::kDataCorrupted, "the store is damaged: " + status.ToString(),
                    "check the disk, and restore the state directory from a copy");
  }
  return SqlError(sqlstate::kIoError, "the store cannot use its files: " + status.ToString(),
                  "free some space or mend the disk, then restart Tidemark");
}

// Returns whether a store exists, and refuses one that has another format. This runs before RocksDB
// may change any file.
Result<bool> CheckFormat(const std::string& path) {
  TM_ASSIGN(const auto stored, ReadFile(path));
  if (!stored) return false;
  std::string_view text = Trim(*stored);
  const unsigned version =
      ConsumePrefix(text, kMagic) ? ParseNumber<unsigned>(text).value_or(0) : 0;
  if (version == kFormatVersion) return true;
  if (version == 0) return Error{path + " is damaged", "restore the state directory from a copy"};
  return Error{fmt::format("the store has format {}, and this Tidemark reads up to {}", version,
                           kFormatVersion),
               "use the newer Tidemark that wrote it", Retry::kNever};
}

// Refuses a store whose write-ahead log is missing: RocksDB would open it as it was at the last
// flush.
Status CheckHasLog(const std::string& path) {
  std::error_code problem;
  for (std::filesystem::directory_iterator entry(path, problem), end; entry != end;
       entry.increment(problem)) {
    if (entry->path().extension() == ".log") return {};
  }
  return Error{
      fmt::format("the store is damaged: {} has no *.log file, which holds its last commits", path),
      "restore the state directory from a copy"};
}

rocksdb::DBOptions DatabaseOptions(bool exists) {
  rocksdb::DBOptions options;
  options.create_if_missing = options.create_missing_column_families = !exists;
  // The default would drop every commit after a damaged one, without a word.
  options.wal_recovery_mode = rocksdb::WALRecoveryMode::kTolerateCorruptedTailRecords;
  options.track_and_verify_wals_in_manifest = true;
  options.max_total_wal_size = 128 * kMiB;
  options.max_open_files = 500;
  SetCommonOptions(options);
  return options;
}

rocksdb::ColumnFamilyOptions RowOptions(std::shared_ptr<GcFilters> filters) {
  rocksdb::BlockBasedTableOptions table;
  table.block_size = 16 * kKiB;
  table.block_cache = rocksdb::NewLRUCache(32 * kMiB);
  rocksdb::ColumnFamilyOptions options;
  options.table_factory.reset(rocksdb::NewBlockBasedTableFactory(table));
  options.compression = rocksdb::kLZ4Compression;
  options.write_buffer_size = 32 * kMiB;
  options.target_file_size_base = 16 * kMiB;  // Small files have narrow time bounds.
  options.level_compaction_dynamic_level_bytes = true;
  options.table_properties_collector_factories.push_back(MakeTimeBoundsCollectors());
  options.compaction_filter_factory = std::move(filters);
  return options;
}

}  // namespace

struct Engine::Parts {
  std::shared_ptr<GcFilters> filters = std::make_shared<GcFilters>();
  std::unique_ptr<rocksdb::DB> db;
  std::unique_ptr<rocksdb::ColumnFamilyHandle> rows;
  std::unique_ptr<rocksdb::ColumnFamilyHandle> meta;
};

Engine::Engine() : parts_(std::make_unique<Parts>()) {}
Engine::~Engine() = default;

Result<std::unique_ptr<Engine>> Engine::Open(const std::string& path) {
  const std::string format_file = path + "/FORMAT";
  TM_TRY(CreateDirectories(path, 0700));
  TM_ASSIGN(const bool exists, CheckFormat(format_file));
  if (exists) TM_TRY(CheckHasLog(path));
  std::unique_ptr<Engine> engine(new Engine());
  Parts& parts = *engine->parts_;
  rocksdb::ColumnFamilyOptions meta_options;
  meta_options.write_buffer_size = kMiB;
  std::vector<rocksdb::ColumnFamilyHandle*> handles;
  rocksdb::DB* db = nullptr;
  TM_TRY(Check(rocksdb::DB::Open(
      DatabaseOptions(exists), path,
      {{rocksdb::kDefaultColumnFamilyName, RowOptions(parts.filters)}, {"meta", meta_options}},
      &handles, &db)));
  parts.db.reset(db);
  parts.rows.reset(handles[0]);
  parts.meta.reset(handles[1]);
  if (!exists) TM_TRY(ReplaceFile(format_file, fmt::format("{}{}\n", kMagic, kFormatVersion)));
  return engine;
}

Result<std::map<std::string, std::string>> Engine::ReadMeta(std::string_view prefix) {
  const std::unique_ptr<rocksdb::Iterator> entry(parts_->db->NewIterator({}, parts_->meta.get()));
  std::map<std::string, std::string> entries;
  for (entry->Seek(prefix); entry->Valid() && entry->key().starts_with(prefix); entry->Next()) {
    entries.emplace(entry->key().ToStringView().substr(prefix.size()), entry->value().ToString());
  }
  TM_TRY(Check(entry->status()));
  return entries;
}

Status Engine::WriteMeta(std::string_view key, std::string_view value, bool sync) {
  Batch batch(*this);
  batch.PutMeta(key, value);
  return batch.Write(sync);
}

void Engine::SetGcThreshold(Timestamp threshold) { parts_->filters->SetThreshold(threshold); }

size_t Engine::ApproximateBytes(const Span& span) {
  const rocksdb::Range range(span.start, span.end);
  uint64_t bytes = 0;
  const rocksdb::SizeApproximationOptions options{.include_memtables = true};
  parts_->db->GetApproximateSizes(options, parts_->rows.get(), &range, 1, &bytes)
      .PermitUncheckedError();
  return bytes;
}

Status Engine::Flush() { return Check(parts_->db->Flush({})); }

Status Engine::Compact() {
  rocksdb::CompactRangeOptions options;
  options.bottommost_level_compaction = rocksdb::BottommostLevelCompaction::kForceOptimized;
  return Check(parts_->db->CompactRange(options, nullptr, nullptr));
}

struct Batch::Parts {
  // A batch in memory refuses only what is over 4 GB, which the limit on rows rules out.
  static void Must(const rocksdb::Status& status) { TM_CHECK(status.ok()); }

  rocksdb::Slice Key(std::string_view family_key, Timestamp timestamp) {
    AppendTimestamp(timestamp, key.assign(family_key));
    return key;
  }

  Engine::Parts& engine;
  rocksdb::WriteBatch batch{};
  std::string key;
};

Batch::Batch(Engine& engine) : parts_(new Parts{*engine.parts_}) {}
Batch::~Batch() = default;

void Batch::Put(const Version& version) {
  Parts::Must(
      parts_->batch.Put(parts_->Key(version.family_key(), version.timestamp), version.value));
}

void Batch::Delete(std::string_view family_key, Timestamp timestamp) {
  Parts::Must(parts_->batch.Delete(parts_->Key(family_key, timestamp)));
}

void Batch::DeleteSpan(const Span& span) {
  Parts::Must(parts_->batch.DeleteRange(span.start, span.end));
}

void Batch::PutMeta(std::string_view key, std::string_view value) {
  Parts::Must(parts_->batch.Put(parts_->engine.meta.get(), key, value));
}

void Batch::DeleteMeta(std::string_view key) {
  Parts::Must(parts_->batch.Delete(parts_->engine.meta.get(), key));
}

void Batch::DeleteMetaSpan(const Span& span) {
  Parts::Must(parts_->batch.DeleteRange(parts_->engine.meta.get(), span.start, span.end));
}

size_t Batch::size_bytes() const { return parts_->batch.GetDataSize(); }

Status Batch::Write(bool sync) {
  if (parts_->batch.Count() == 0) return {};
  rocksdb::WriteOptions options;
  options.sync = sync;
  const rocksdb::Status written = parts_->engine.db->Write(options, &parts_->batch);
  parts_->batch.Clear();
  return Check(written);
}

struct Cursor::Parts {
  std::string end;
  rocksdb::Slice bound;
  std::unique_ptr<rocksdb::Iterator> iterator;
  std::string target;
};

Cursor::Cursor(Engine& engine, const Span& span, std::optional<Window> only)
    : parts_(new Parts{span.end}) {
  parts_->bound = parts_->end;
  rocksdb::ReadOptions options;
  options.iterate_upper_bound = &parts_->bound;
  if (only) {
    options.fill_cache = false;  // An export reads each block once.
    options.table_filter = [window = *only](const rocksdb::TableProperties& file) {
      return MayHold(file, window);
    };
  }
  parts_->iterator.reset(engine.parts_->db->NewIterator(options));
}

Cursor::~Cursor() = default;

Status Cursor::status() const { return Check(parts_->iterator->status()); }

void Cursor::Seek(std::string_view key) {
  parts_->iterator->Seek(key);
  Load();
}

void Cursor::Next() {
  parts_->iterator->Next();
  Load();
}

void Cursor::SkipTo(Timestamp timestamp) {
  constexpr int kStepsPerSeek = 8;
  if (version_.timestamp <= timestamp) return;
  std::string& target = parts_->target.assign(version_.family_key());
  for (int steps = 0; steps < kStepsPerSeek; ++steps) {
    Next();
    if (!valid_ || version_.timestamp <= timestamp || version_.family_key() != target) return;
  }
  AppendTimestamp(timestamp, target);
  Seek(target);
}

void Cursor::Load() {
  valid_ = parts_->iterator->Valid();
  if (!valid_) return;
  const std::string_view key = parts_->iterator->key().ToStringView();
  version_ = Version::Of(key.substr(0, key.size() - kTimestampBytes), TimestampOf(key),
                         parts_->iterator->value().ToStringView());
}

}  // namespace tidemark::store
