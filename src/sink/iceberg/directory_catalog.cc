#include <fmt/core.h>

#include <set>

#include "base/dump_json.h"
#include "sink/iceberg/catalog.h"

namespace tidemark::iceberg {
namespace {

// Old versions stay for this many commits, so that a reader of the hint still finds its file.
constexpr size_t kVersionsKept = 25;
constexpr std::string_view kVersionSuffix = ".metadata.json";

Error Conflicting(const TableName& table) {
  return {fmt::format("another writer keeps committing to {}", table.ToString()), "nothing is lost",
          Retry::kWithBackoff};
}

// A commit creates the file of the next version, which only one writer can do.
class DirectoryCatalog final : public Catalog {
 public:
  DirectoryCatalog(const Config& config, Storage& storage, bool is_read_only)
      : root_(config.location), files_(storage), is_read_only_(is_read_only) {}

  Status Reach() {
    TM_TRY(files_.List(root_, "tidemark-probe"));
    return {};
  }

  Result<std::optional<LoadedTable>> Load(const TableName& table) override {
    TM_ASSIGN(const Versions versions, ListVersions(table));
    if (versions.empty()) return std::nullopt;
    TM_ASSIGN(const Json json, Read(table, *versions.rbegin()));
    // A crash may have come between a commit and its hint.
    if (!is_read_only_ && !hinted_.contains(table)) TM_TRY(WriteHint(table, *versions.rbegin()));
    TM_ASSIGN(LoadedTable loaded, ParseMetadata(json));
    return loaded;
  }

  Status Create(const TableName& table, const Fields& schema, int format_version,
                const Properties& properties) override {
    TM_ASSIGN(const Versions versions, ListVersions(table));
    if (!versions.empty()) return {};
    const Json json = NewMetadata(DirectoryOf(table), schema, format_version, properties);
    TM_TRY(files_.WriteIfAbsent(VersionFile(table, 1), DumpJson(json)));
    hinted_.erase(table);
    return {};
  }

  bool has_transactions() const override { return false; }

  Status Commit(std::span<const Change> changes) override {
    TM_CHECK(changes.size() == 1);
    const TableName& table = changes.front().table;
    TM_ASSIGN(Versions versions, ListVersions(table));
    if (versions.empty()) return Conflicting(table);
    const uint64_t base = *versions.rbegin();
    TM_ASSIGN(const std::string next, NextMetadata(changes.front(), base));
    hinted_.erase(table);
    TM_ASSIGN(const bool is_new, files_.WriteIfAbsent(VersionFile(table, base + 1), next));
    if (!is_new) return Conflicting(table);
    // A writer that has slept may create a version that has come and gone. Versions go oldest
    // first, so its base is then gone too.
    TM_ASSIGN(versions, ListVersions(table));
    if (!versions.contains(base)) return Conflicting(table);
    TM_TRY(WriteHint(table, *versions.rbegin()));
    for (auto old = versions.begin(); *old + kVersionsKept <= base; ++old) {
      if (!files_.Remove(VersionFile(table, *old))) break;
    }
    return {};
  }

 private:
  using Versions = std::set<uint64_t>;

  std::string DirectoryOf(const TableName& table) const {
    return fmt::format("{}/{}/{}", root_, table.space, table.name);
  }
  std::string VersionFile(const TableName& table, uint64_t version) const {
    return fmt::format("{}/metadata/v{}{}", DirectoryOf(table), version, kVersionSuffix);
  }

  Result<Versions> ListVersions(const TableName& table) {
    TM_ASSIGN(const auto names, files_.List(DirectoryOf(table) + "/metadata", "v"));
    Versions versions;
    for (const std::string_view name : names) {
      if (!name.ends_with(kVersionSuffix)) continue;
      const auto version = ParseNumber<uint64_t>(name.substr(1, name.find('.') - 1));
      if (version) versions.insert(*version);
    }
    return versions;
  }

  Result<Json> Read(const TableName& table, uint64_t version) {
    TM_ASSIGN(const std::string text, files_.ReadAll(VersionFile(table, version)));
    Json json = Json::parse(text, nullptr, false);
    if (json.is_object()) return Result<Json>(tl::in_place, std::move(json));
    return Error{VersionFile(table, version) + " is damaged", "restore it"};
  }

  Result<std::string> NextMetadata(const Change& change, uint64_t base) {
    TM_ASSIGN(Json json, Read(change.table, base));
    try {
      Json& log = json["metadata-log"];
      log.push_back({{"metadata-file", VersionFile(change.table, base)},
                     {"timestamp-ms", json.at("last-updated-ms")}});
      while (log.size() > kVersionsKept) log.erase(0);
      if (!ApplyChange(change, json)) return Conflicting(change.table);
      return DumpJson(std::move(json));
    } catch (const std::exception&) {
      return Error{VersionFile(change.table, base) + " is damaged", "restore it"};
    }
  }

  // The slower of two writers may put an older version in the hint, so each lists the versions
  // again after writing.
  Status WriteHint(const TableName& table, uint64_t version) {
    for (uint64_t written = 0; written < version;) {
      written = version;
      TM_TRY(files_.Replace(DirectoryOf(table) + "/metadata/version-hint.text",
                            std::to_string(version)));
      TM_ASSIGN(const Versions versions, ListVersions(table));
      if (!versions.empty()) version = *versions.rbegin();
    }
    hinted_.insert(table);
    return {};
  }

  const std::string root_;
  Files files_;
  const bool is_read_only_;
  std::set<TableName> hinted_;  // The tables whose hints this catalog need not write.
};

}  // namespace

Result<std::unique_ptr<Catalog>> OpenDirectoryCatalog(const Config& config, Storage& storage,
                                                      bool is_read_only) {
  auto catalog = std::make_unique<DirectoryCatalog>(config, storage, is_read_only);
  TM_TRY(catalog->Reach());
  return catalog;
}

}  // namespace tidemark::iceberg
