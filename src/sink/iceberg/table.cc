#include "sink/iceberg/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "base/wait.h"

namespace tidemark::iceberg {

Result<std::unique_ptr<Warehouse>> Warehouse::Open(const Uri& uri, const SpillSpace& spill,
                                                   bool is_read_only, const std::stop_token& stop) {
  TM_ASSIGN(Config config, Config::Read(uri));
  TM_TRY(columnar::LoadParquet());
  auto opened = std::make_unique<Warehouse>(std::move(config), spill);
  opened->stop = stop;
  TM_ASSIGN(opened->catalog,
            opened->config.has_catalog
                ? OpenRestCatalog(opened->config, opened->stop)
                : OpenDirectoryCatalog(opened->config, opened->storage, is_read_only));
  return opened;
}

std::string Warehouse::WriterName() const {
  return shard.value_or(0) == 0 ? feed_id : fmt::format("{}_{}", feed_id, *shard);
}

std::string Warehouse::FilePrefix() const {
  return fmt::format("tidemark-{:.16}-{}-", feed_id, shard.value_or(0));
}

std::string Warehouse::CommitPrefix() const {
  return fmt::format("{}{:08}-", FilePrefix(), commit);
}

Table::Table(Warehouse& warehouse, TableName name)
    : warehouse_(warehouse),
      name_(std::move(name)),
      files_(warehouse.storage, [this] { return FreshAccess(); }) {}

Result<std::optional<History>> Table::Load() {
  auto loaded = warehouse_.catalog->Load(name_);
  if (!loaded) return loaded.error().In("the Iceberg table " + name_.ToString());
  if (!*loaded) return std::nullopt;
  auto& [metadata, history, access] = **loaded;
  metadata_ = std::move(metadata);
  SetAccess(std::move(access));
  if (check_) TM_TRY(check_(history));
  return std::move(history);
}

Result<History> Table::Create(Fields schema, int format_version) {
  // The columns get their ids before their parts do, as a catalog would have it.
  int32_t last = 0;
  for (Field& field : schema) field.id = ++last;
  for (Field& field : schema) {
    for (Field& child : field.children) AssignIds(child, last);
  }
  TM_TRY(warehouse_.catalog->Create(name_, schema, format_version,
                                    {{"write.metadata.delete-after-commit.enabled", "true"},
                                     {"write.metadata.previous-versions-max", "25"},
                                     {kCreatorProperty, warehouse_.WriterName()}}));
  return Reload();
}

Result<History> Table::Reload() {
  TM_ASSIGN(auto history, Load());
  if (history) return *std::move(history);
  return Error{fmt::format("the Iceberg table {} is gone", name_.ToString()),
               "restore it; or end the feed, and create it again"};
}

Status Table::Alter(History history, const MakeChange& make) {
  for (CommitTries tries;;) {
    TM_ASSIGN(const std::optional<Change> change, make(history));
    if (!change) return {};
    const Status outcome = warehouse_.catalog->Commit({&*change, 1});
    // If the answer was lost, this pauses although the commit may have succeeded.
    TM_TRY(tries.Again(outcome, warehouse_.stop));
    TM_ASSIGN(history, Reload());
  }
}

Claim Table::claim() const {
  if (metadata_.Property(kFeedProperty) != warehouse_.feed_id) return {};
  return Claim::Parse(metadata_.Property(Claim::PropertyOf(warehouse_.shard.value_or(0))));
}

// Credentials that a catalog vends are renewed at half of their life, or else every few minutes.
void Table::SetAccess(Properties access) {
  constexpr int64_t kUnknownLifeMillis = 600'000;
  access_ = std::move(access);
  renew_access_millis_ = INT64_MAX;
  if (!access_.contains("s3.access-key-id")) return;
  const int64_t now = NowMillis();
  const int64_t end = ParseNumber<int64_t>(access_["s3.session-token-expires-at-ms"])
                          .value_or(now + kUnknownLifeMillis);
  renew_access_millis_ = now + (std::max(end, now) - now) / 2;
}

Result<const Properties*> Table::FreshAccess() {
  if (NowMillis() < renew_access_millis_) return &access_;
  TM_ASSIGN(auto loaded, warehouse_.catalog->Load(name_));
  if (loaded) SetAccess(std::move(loaded->access));
  return &access_;
}

Result<const Contents*> Table::ReadContents() {
  const std::string list = metadata_.current ? metadata_.current->manifest_list : "";
  if (list == expected_.first) read_ = std::exchange(expected_, {});
  if (list != read_.first && metadata_.current) {
    TM_ASSIGN(read_.second, ReadContentsOf(*metadata_.current, expected_.second));
  }
  if (list.empty()) read_.second.clear();
  read_.first = list;
  return &read_.second;
}

Result<Contents> Table::ReadContentsOf(const Snapshot& snapshot, const Contents& known) {
  std::map<std::string_view, std::shared_ptr<const Manifest>> by_path;
  for (const auto& manifest : known) by_path[manifest->path] = manifest;
  for (const auto& manifest : read_.second) by_path[manifest->path] = manifest;
  TM_ASSIGN(const std::string list, files_.ReadAll(snapshot.manifest_list));
  auto manifests = ReadManifestList(list);
  if (!manifests) return Unreadable(snapshot.manifest_list, manifests.error());
  Contents contents;
  for (Manifest& manifest : *manifests) {
    const auto found = by_path.find(manifest.path);
    if (found != by_path.end() && found->second->first_row_id == manifest.first_row_id) {
      contents.push_back(found->second);
      continue;
    }
    TM_ASSIGN(const std::string file, files_.ReadAll(manifest.path));
    if (const Status read = ReadEntries(file, manifest); !read)
      return Unreadable(manifest.path, read.error());
    contents.push_back(std::make_shared<const Manifest>(std::move(manifest)));
  }
  return contents;
}

void Table::Expect(std::string manifest_list, Contents contents) {
  expected_ = {std::move(manifest_list), std::move(contents)};
}

Result<columnar::ParquetReader> Table::OpenFile(const Entry& file, const Fields& fields) {
  if (Lowercase(file.format) != "parquet")
    return Error{file.path + " is no Parquet file", "have the table's files rewritten as Parquet"};
  auto reader = columnar::ParquetReader::Open(
      file.bytes, [this, path = file.path](uint64_t offset, size_t size) {
        return files_.Read(path, offset, size);
      });
  if (!reader) return Unreadable(file.path, reader.error());
  if (const Status selected = reader->Select(fields); !selected)
    return Unreadable(file.path, selected.error());
  if (reader->rows() == file.rows && file.rows <= UINT32_MAX) return reader;
  return Unreadable(file.path, {"it does not have the rows that its manifest says"});
}

Error Table::Unreadable(const std::string& path, Error error) {
  if (error.stopped() || !error.remedy.empty()) return error;
  return {fmt::format("cannot read {}: {}", path, error.cause),
          "restore it; or end the feed, and create it again with existing_rows=replace"};
}

std::string Table::NewLocation(std::string_view directory, std::string_view extension) const {
  return fmt::format("{}/{}/{}{}{}", metadata_.location, directory, warehouse_.CommitPrefix(),
                     RandomHex(16), extension);
}

// A refusal gets a second try, since a commit to another branch makes some catalogs refuse a
// snapshot's sequence number.
Status CommitTries::Again(const Status& outcome, const std::stop_token& stop) {
  constexpr int kTriesMax = 12;
  const bool is_refused = !outcome && outcome.error().is_permanent();
  if (is_refused && std::exchange(was_refused_, true)) return outcome;
  if (++tries_ == kTriesMax) {
    return outcome ? Error{"the catalog does not show what it has committed", "check the catalog",
                           Retry::kWithBackoff}
                   : outcome;
  }
  if (outcome && tries_ <= 2) return {};
  const auto millis = std::random_device()() % (10U << std::min(tries_, 6));
  return Sleep(std::chrono::milliseconds(millis), stop);
}

}  // namespace tidemark::iceberg
