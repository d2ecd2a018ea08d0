#include "sink/iceberg/table_copy.h"

#include <fmt/core.h>

#include <algorithm>

#include "sink/iceberg/layout.h"
#include "sink/iceberg/maintenance.h"
#include "sink/iceberg/snapshot_writer.h"

namespace tidemark::iceberg {
namespace {

// A promotion keeps an integer's key, but not a float's.
bool HasSameKeys(const Field& left, const Field& right) {
  return left.id == right.id && (left.kind != columnar::Kind::kFloat || right.kind == left.kind);
}

// Whether the rows that were written under `before` can still be found under `after`.
bool KeepsKeys(const Layout& before, const Layout& after) {
  if (before.key.empty() != after.key.empty()) return false;
  if (!before.key.empty())
    return std::ranges::equal(before.KeyFields(), after.KeyFields(), HasSameKeys);
  return before.retired == after.retired;
}

bool IsRolledBack(const Claim& claim, const Metadata& table, const History& history) {
  if (claim.commit == 0) return false;
  for (const Snapshot* snapshot : history.Ancestry(table.current)) {
    if (snapshot->sequence <= claim.sequence) return snapshot->id != claim.snapshot_id;
  }
  return !table.current;
}

}  // namespace

TableCopy::TableCopy(std::unique_ptr<Table> table, TableState state, KeyIndex& index)
    : table_(std::move(table)), state_(std::move(state)), rows_(*table_, index, state_) {
  table_->set_check([this](const History& history) { return Check(history); });
  for (const Entry& file : state_.stage.data) staged_rows_ += file.rows;
}

Status TableCopy::Check(const History& history) const {
  const Metadata& metadata = table_->metadata();
  const auto fault = [&](std::string_view what, std::string remedy) {
    return Error{fmt::format("the Iceberg table {} {}", state_.name.ToString(), what),
                 std::move(remedy)};
  };
  const char* again = "end the feed, and create it again with existing_rows=replace";
  if (metadata.uuid != state_.uuid) return fault("has been replaced by another", again);
  const std::string feed = metadata.Property(kFeedProperty);
  if (feed != warehouse_.feed_id && (state_.published > 0 || feed != state_.former_feed)) {
    return fault(feed.empty() ? "has lost the property tidemark.feed"
                              : "has been taken over by the feed " + feed,
                 "give each feed a namespace_prefix of its own; or " + std::string(again));
  }
  const Claim own = table_->claim();
  if (own.commit < state_.published) return fault("has lost commits, as after a restore", again);
  if (state_.stage.starts_over || !IsRolledBack(own, metadata, history)) return {};
  return fault("has been rolled back",
               fmt::format("make the snapshot {} current again; or {}", own.snapshot_id, again));
}

// The source sends all rows again after a change that KeepsKeys refuses, or that retires a field
// for another of the same name.
Status TableCopy::Bind(const TableVersion& version) {
  if (Fits(state_.layout, version)) return {};
  encoder_.reset();
  TM_ASSIGN(Layout layout, Evolve(*table_, state_.layout, version));
  const bool keeps_keys = KeepsKeys(state_.layout, layout);
  state_.stage.is_due |= layout.fields != state_.layout.fields;
  state_.stage.has_scan |=
      !keeps_keys || (layout.retired != state_.layout.retired &&
                      HighestId(layout.fields) > HighestId(state_.layout.fields));
  state_.layout = std::move(layout);
  return keeps_keys ? Status() : StartOver();
}

Status TableCopy::BeginRows(const TableVersion& version) {
  encoder_.emplace(version, state_.layout);
  if (!rows_.is_open()) TM_TRY(rows_.Sync());
  return {};
}

Status TableCopy::OpenDataFile() {
  Fields fields = state_.layout.fields;
  if (warehouse_.shard)
    fields.push_back({kShardColumn, columnar::Kind::kInt, state_.layout.shard_field});
  data_ = std::make_unique<DataWriter>(*table_, std::move(fields));
  TM_ASSIGN(data_number_, rows_.AddStaged(data_->entry()));
  return {};
}

Result<Location> TableCopy::EndRow() {
  const Location location{data_number_, static_cast<uint32_t>(data_->entry().rows)};
  if (warehouse_.shard) columnar::AppendPresent(*warehouse_.shard, data_->records());
  ++staged_rows_;
  TM_TRY(data_->Added());
  if (data_->is_full()) TM_TRY(CloseDataFile());
  return location;
}

Status TableCopy::StageRemoval(std::string_view key) {
  if (removals_ == nullptr)
    removals_ = std::make_unique<DataWriter>(*table_, RemovalFields(), "-removals.parquet");
  columnar::AppendString(key, removals_->records());
  columnar::AppendPresent(staged_rows_, removals_->records());
  return removals_->Added();
}

Status TableCopy::CloseDataFile() {
  const std::unique_ptr<DataWriter> data = std::move(data_);
  if (data->entry().rows == 0) {
    rows_.files().erase(data_number_);
    return {};
  }
  TM_ASSIGN(rows_.files().at(data_number_).entry, data->Finish());
  state_.stage.data.push_back(data->entry());
  state_.stage.is_due = true;
  return {};
}

Status TableCopy::CloseFiles() {
  if (data_ != nullptr) TM_TRY(CloseDataFile());
  if (removals_ == nullptr) return {};
  TM_ASSIGN(Entry removals, std::exchange(removals_, nullptr)->Finish());
  state_.stage.removals.push_back(std::move(removals));
  state_.stage.is_due = true;
  return {};
}

Status TableCopy::StartOver() {
  data_.reset();
  removals_.reset();
  staged_rows_ = 0;
  state_.stage = {.is_due = true, .starts_over = true, .has_scan = state_.stage.has_scan};
  return rows_.Reset();
}

size_t TableCopy::memory_bytes() const {
  return (data_ == nullptr ? 0 : data_->memory_bytes()) +
         (removals_ == nullptr ? 0 : removals_->memory_bytes());
}

Status TableCopy::FreeMemory() {
  for (DataWriter* writer : {data_.get(), removals_.get()}) {
    if (writer == nullptr) continue;
    if (!writer->may_write_out()) return CloseFiles();
    TM_TRY(writer->Shrink());
  }
  return {};
}

// A snapshot names its schema's id, which is the catalog's to choose. So a new schema is added
// first.
Result<std::optional<int>> TableCopy::ProvideSchema() {
  std::optional<int> id;
  if (MergedSchema(*table_, state_.layout) == table_->metadata().schema) return id;
  TM_ASSIGN(History loaded, table_->Reload());
  TM_TRY(table_->Alter(std::move(loaded), [&](const History& history) -> std::optional<Change> {
    const Fields schema = MergedSchema(*table_, state_.layout);
    if (schema == table_->metadata().schema || table_->claim().commit >= warehouse_.commit)
      return std::nullopt;
    for (const auto& [known_id, known] : history.schemas) {
      if (known == schema) id = known_id;
    }
    if (id) return std::nullopt;
    Change change(state_.name, table_->metadata());
    AddSchema(table_->metadata(), schema, change);
    return change;
  }));
  return id;
}

Status TableCopy::WriteNewDeletes() {
  std::vector<DeletedRows> deleted;
  for (auto& [number, file] : rows_.files()) {
    if (file.is_staged) {
      file.entry.spec_id = table_->metadata().spec_id;
      file.entry.shard = warehouse_.shard;
    }
    if (file.live_rows() > 0 && (!file.killed.isEmpty() || file.has_odd_deletes))
      deleted.push_back({&file.entry, file.dead | file.killed});
  }
  TM_ASSIGN(new_deletes_, WriteDeletes(*table_, deleted));
  return {};
}

Properties TableCopy::SummaryOf(uint64_t commit, Timestamp resolved) const {
  return {{kWriterProperty, warehouse_.WriterName()},
          {kCommitProperty, std::to_string(commit)},
          {kPreviousCommitProperty, std::to_string(state_.published)},
          {kResolvedProperty, resolved.ToString()}};
}

Result<std::optional<Change>> TableCopy::Prepare(Timestamp resolved, bool is_tagged) {
  Edit edit{.summary = SummaryOf(warehouse_.commit, resolved)};
  TM_ASSIGN(edit.schema_id, ProvideSchema());
  if (table_->claim().commit >= warehouse_.commit) return std::nullopt;
  TM_ASSIGN(const bool is_rebased, rows_.Sync());
  if (is_rebased || !new_deletes_) TM_TRY(WriteNewDeletes());

  std::map<std::string_view, const LiveRows::File*> alive;
  for (const auto& [number, file] : rows_.files()) {
    if (file.live_rows() <= 0) continue;
    alive[file.entry.path] = &file;
    if (!file.is_staged) continue;
    edit.added.push_back(file.entry);
    // Check that a file of an earlier commit still exists: another engine may have removed it as an
    // orphan.
    if (!FileNameOf(file.entry.path).starts_with(warehouse_.CommitPrefix()))
      TM_TRY(table_->files().Read(file.entry.path, 0, 1));
  }
  edit.added.insert(edit.added.end(), new_deletes_->begin(), new_deletes_->end());
  const bool takes_all =
      state_.stage.starts_over && table_->metadata().Property(kFeedProperty) != warehouse_.feed_id;
  edit.removes = [&](const Entry& entry) {
    if (!table_->Owns(entry)) return takes_all;
    const auto file = alive.find(entry.is_data() ? entry.path : entry.target);
    return file == alive.end() ||
           (!entry.is_data() && (!file->second->killed.isEmpty() || file->second->has_odd_deletes));
  };
  Change change(state_.name, table_->metadata());
  TM_ASSIGN(const Snapshot snapshot, WriteSnapshot(*table_, std::move(edit), change));
  prepared_id_ = snapshot.id;
  AddClaim(snapshot, change);
  if (!is_tagged) return change;
  const std::string shard = warehouse_.shard ? fmt::format("-{}", *warehouse_.shard) : "";
  change.Update("set-snapshot-ref",
                {{"ref-name", fmt::format("{}{}{}", kTagPrefix, resolved.ToString(), shard)},
                 {"type", "tag"},
                 {"snapshot-id", snapshot.id},
                 {"max-ref-age-ms", std::max<int64_t>(RetentionMillis(*table_), 1)}});
  return change;
}

void TableCopy::AddClaim(const Snapshot& snapshot, Change& change) const {
  const Metadata& metadata = table_->metadata();
  Claim next{warehouse_.commit, snapshot.id, snapshot.sequence};
  for (const Field& field : state_.layout.fields) next.fields[field.id] = field.name;
  next.highest_field = std::max(table_->claim().highest_field, HighestId(state_.layout.fields));
  const std::string name = Claim::PropertyOf(warehouse_.shard.value_or(0));
  change.Update(
      "set-properties",
      {{"updates", Properties{{kFeedProperty, warehouse_.feed_id}, {name, next.ToString()}}}});
  if (metadata.Property(kFeedProperty) == warehouse_.feed_id) return;
  std::vector<std::string> former;
  for (const auto& [property, value] : metadata.properties) {
    if (property.starts_with(Claim::kPropertyPrefix) && property != name)
      former.push_back(property);
  }
  if (!former.empty()) change.Update("remove-properties", {{"removals", former}});
}

Result<bool> TableCopy::Confirm(Timestamp resolved) {
  const Claim own = table_->claim();
  if (own.commit < warehouse_.commit) return false;
  state_.published = warehouse_.commit;
  state_.resolved = resolved;
  state_.stage = {};
  staged_rows_ = 0;
  new_deletes_.reset();
  // Another try's snapshot has the same rows, but of equal rows it may have deleted others.
  if (rows_.is_open())
    TM_TRY(own.snapshot_id == prepared_id_ ? rows_.NotePublished() : rows_.Reset());
  return true;
}

}  // namespace tidemark::iceberg
