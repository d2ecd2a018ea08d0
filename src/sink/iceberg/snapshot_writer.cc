#include "sink/iceberg/snapshot_writer.h"

#include <algorithm>

namespace tidemark::iceberg {
namespace {

// A manifest with fewer files is merged into the next one of its kind.
constexpr size_t kSmallManifestFiles = 128;
constexpr size_t kManifestFilesMax = 1024;

// Counts files as a snapshot's summary does.
class Tally {
 public:
  void Count(const Entry& file, std::string_view how) {
    const std::string prefix = std::string(how) + "-";
    // The format has two words for what is gone.
    const std::string data = how == "removed" ? "deleted-" : prefix;
    counts_[prefix + "files-size"] += file.bytes;
    ++counts_[file.is_data() ? data + "data-files" : prefix + "delete-files"];
    counts_[file.is_data() ? data + "records" : prefix + "position-deletes"] += file.rows;
  }

  Json Summary(const Edit& edit) const {
    const bool deletes =
        counts_.contains("deleted-data-files") || counts_.contains("added-delete-files");
    Json summary = edit.summary;
    for (const auto& [name, count] : counts_) summary[name] = std::to_string(count);
    summary["operation"] = edit.keeps_rows                        ? "replace"
                           : !deletes                             ? "append"
                           : counts_.contains("added-data-files") ? "overwrite"
                                                                  : "delete";
    return summary;
  }

 private:
  std::map<std::string, int64_t> counts_{
      {"total-data-files", 0}, {"total-delete-files", 0},     {"total-records", 0},
      {"total-files-size", 0}, {"total-position-deletes", 0}, {"total-equality-deletes", 0}};
};

class SnapshotWriter {
 public:
  SnapshotWriter(Table& table, Edit edit) : table_(table), edit_(std::move(edit)) {
    snapshot_ = {.id = ParseNumber<int64_t>(RandomHex(15), 16).value_or(0) + 1,
                 .sequence = metadata_.last_sequence + 1,
                 .time_millis = std::max(NowMillis(), metadata_.updated_millis + 1),
                 .manifest_list = table.NewLocation("metadata", "-list.avro")};
    if (metadata_.current) snapshot_.parent = metadata_.current->id;
  }

  Result<Snapshot> Write(Change& change) {
    TM_ASSIGN(const Contents* base, table_.ReadContents());
    for (Entry& file : edit_.added) {
      file.status = Entry::Status::kAdded;
      file.snapshot_id = snapshot_.id;
      file.sequence = file.file_sequence = snapshot_.sequence;
      tally_.Count(file, "added");
      groups_[{file.is_data(), file.spec_id}].push_back(std::move(file));
    }
    for (const auto& manifest : *base) TM_TRY(Carry(manifest));
    for (auto& [group, entries] : groups_) {
      for (std::span rest(entries); !rest.empty();) {
        const auto part = rest.first(std::min(rest.size(), kManifestFilesMax));
        TM_TRY(WriteManifest(group,
                             {std::move_iterator(part.begin()), std::move_iterator(part.end())}));
        rest = rest.subspan(part.size());
      }
    }
    const int64_t new_row_ids = metadata_.format_version >= 3 ? AssignRowIds() : 0;
    TM_TRY(table_.files().Write(snapshot_.manifest_list,
                                ManifestListFile(contents_, snapshot_, metadata_)));
    ForEachFile(contents_, [&](const Entry& file) { tally_.Count(file, "total"); });
    AddUpdates(new_row_ids, change);
    table_.Expect(snapshot_.manifest_list, std::move(contents_));
    return snapshot_;
  }

 private:
  using Group = std::pair<bool, int>;  // Whether a manifest has data, and its partition spec.

  // Keeps a manifest as it is, or moves its files to a new one.
  Status Carry(const std::shared_ptr<const Manifest>& manifest) {
    const auto is_removed = [&](const Entry& file) {
      return file.is_live() && edit_.removes(file);
    };
    const size_t live = std::ranges::count_if(manifest->entries, &Entry::is_live);
    if (live == 0) return {};
    if (!metadata_.specs.contains(manifest->spec_id)) {
      return Error{"the Iceberg table " + table_.name().ToString() + " has partitioned files",
                   "have them rewritten, without partitions"};
    }
    const Group group(manifest->has_data, manifest->spec_id);
    if (std::ranges::none_of(manifest->entries, is_removed) &&
        (live >= kSmallManifestFiles || !groups_.contains(group))) {
      contents_.push_back(manifest);
      return {};
    }
    for (const Entry& file : manifest->entries) {
      if (!file.is_live()) continue;
      Entry& carried = groups_[group].emplace_back(file);
      carried.status = Entry::Status::kExisting;
      if (!is_removed(file)) continue;
      carried.status = Entry::Status::kDeleted;
      carried.snapshot_id = snapshot_.id;
      tally_.Count(file, "removed");
    }
    return {};
  }

  Status WriteManifest(Group group, std::vector<Entry> entries) {
    Manifest manifest{.path = table_.NewLocation("metadata", ".avro"),
                      .spec_id = group.second,
                      .has_data = group.first,
                      .snapshot_id = snapshot_.id,
                      .sequence = snapshot_.sequence,
                      .entries = std::move(entries)};
    const std::string file = ManifestFile(manifest, metadata_);
    manifest.bytes = std::ssize(file);
    TM_TRY(table_.files().Write(manifest.path, file));
    contents_.push_back(std::make_shared<const Manifest>(std::move(manifest)));
    return {};
  }

  // Gives the rows that have no ids those that a reader will work out. Returns their number.
  int64_t AssignRowIds() {
    int64_t next = metadata_.next_row_id;
    for (auto& shared : contents_) {
      if (!shared->has_data || shared->first_row_id) continue;
      auto manifest = std::make_shared<Manifest>(*shared);
      manifest->first_row_id = next;
      for (Entry& file : manifest->entries) {
        if (file.is_live() && !file.first_row_id)
          file.first_row_id = std::exchange(next, next + file.rows);
      }
      shared = std::move(manifest);
    }
    return next - metadata_.next_row_id;
  }

  void AddUpdates(int64_t new_row_ids, Change& change) const {
    Json json{{"snapshot-id", snapshot_.id},
              {"sequence-number", snapshot_.sequence},
              {"timestamp-ms", snapshot_.time_millis},
              {"manifest-list", snapshot_.manifest_list},
              {"schema-id", edit_.schema_id.value_or(metadata_.schema_id)},
              {"summary", tally_.Summary(edit_)}};
    if (snapshot_.parent) json["parent-snapshot-id"] = *snapshot_.parent;
    if (metadata_.format_version >= 3)
      json.update({{"first-row-id", metadata_.next_row_id}, {"added-rows", new_row_ids}});
    if (edit_.schema_id) change.Update("set-current-schema", {{"schema-id", *edit_.schema_id}});
    change.Update("add-snapshot", {{"snapshot", std::move(json)}});
    change.Update("set-snapshot-ref",
                  {{"ref-name", "main"}, {"type", "branch"}, {"snapshot-id", snapshot_.id}});
  }

  Table& table_;
  const Metadata& metadata_ = table_.metadata();
  Edit edit_;
  Snapshot snapshot_;
  Tally tally_;
  std::map<Group, std::vector<Entry>> groups_;  // The entries of the manifests to write.
  Contents contents_;
};

}  // namespace

Result<Snapshot> WriteSnapshot(Table& table, Edit edit, Change& change) {
  return SnapshotWriter(table, std::move(edit)).Write(change);
}

}  // namespace tidemark::iceberg
