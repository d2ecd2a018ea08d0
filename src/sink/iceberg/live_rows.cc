#include "sink/iceberg/live_rows.h"

#include <algorithm>

#include "base/log.h"
#include "sink/iceberg/row_encoder.h"

namespace tidemark::iceberg {
namespace {

// A row without a key keeps its digest when a column is added.
Json KeyFormOf(const Layout& layout) {
  Json form = Json::array();
  for (const size_t place : layout.key) form.push_back(layout.fields[place].id);
  return form;
}

}  // namespace

Fields RemovalFields() {
  return {{.name = "key", .kind = columnar::Kind::kBinary, .id = 1, .is_required = true},
          {.name = "after", .kind = columnar::Kind::kLong, .id = 2, .is_required = true}};
}

// This writer's part of the current snapshot.
struct LiveRows::Listing {
  struct Listed {
    const Entry* entry = nullptr;
    int64_t deleted = 0;
    int delete_files = 0;
  };

  std::map<std::string_view, Listed> data;
  std::vector<const Entry*> deletes;
  std::set<std::string> loose;
};

Result<LiveRows::Listing> LiveRows::List() {
  Listing listing;
  if (state_.stage.starts_over) return listing;
  TM_ASSIGN(const Contents* contents, table_.ReadContents());
  ForEachFile(*contents, [&](const Entry& file) {
    if (!table_.Owns(file)) return;
    if (file.is_data()) listing.data[file.path].entry = &file;
    if (!file.is_data()) listing.deletes.push_back(&file);
  });
  for (const Entry* deletes : listing.deletes) {
    if (deletes->target.empty()) listing.loose.insert(deletes->path);
    const auto target = listing.data.find(deletes->target);
    if (target == listing.data.end()) continue;
    target->second.deleted += deletes->rows;
    ++target->second.delete_files;
  }
  return listing;
}

bool LiveRows::Matches(const Listing& listing) const {
  size_t published = 0;
  for (const auto& [number, file] : files_) {
    if (file.is_staged) continue;
    const auto listed = listing.data.find(file.entry.path);
    if (listed == listing.data.end() || listed->second.deleted != file.listed_deletes) return false;
    ++published;
  }
  return published == listing.data.size() && listing.loose == loose_deletes_;
}

// Sets `files_` to the files that the index has, and `known_dead` to their numbers of dead rows.
Status LiveRows::Open(std::map<uint32_t, uint64_t>& known_dead) {
  TM_ASSIGN(const auto stored, index_.ReadRecord(state_.uuid));
  if (stored) {
    const Json record = Json::from_cbor(*stored);
    if (record.at("key") == KeyFormOf(state_.layout)) {
      space_ = record.at("space");
      removed_keys_ = record.at("removed");
      for (const Json& file : record.at("files")) {
        files_[file.at(0)] = {.entry = {.path = file.at(1)}, .listed_deletes = -1};
        known_dead[file.at(0)] = file.at(2);
      }
      return {};
    }
    TM_TRY(index_.Remove(state_.uuid, record.at("space")));
  }
  TM_ASSIGN(space_, index_.NewNumber());
  return Save();
}

Status LiveRows::Save() {
  Json files = Json::array();
  for (const auto& [number, file] : files_) {
    if (!file.is_staged) files.push_back({number, file.entry.path, file.dead.cardinality()});
  }
  std::string record;
  Json::to_cbor({{"space", space_},
                 {"key", KeyFormOf(state_.layout)},
                 {"removed", removed_keys_},
                 {"files", std::move(files)}},
                record);
  return index_.WriteRecord(state_.uuid, record);
}

Status LiveRows::Reset() {
  TM_ASSIGN(const auto stored, index_.ReadRecord(state_.uuid));
  files_.clear();
  loose_deletes_.clear();
  space_ = 0;
  removed_keys_ = 0;
  return stored ? index_.Remove(state_.uuid, Json::from_cbor(*stored).at("space")) : Status();
}

Result<bool> LiveRows::Sync(bool is_expected) {
  TM_ASSIGN(const Listing listing, List());
  if (is_open() && Matches(listing)) return false;
  const auto turn = table_.warehouse().storage.KeepTurn();  // For the index, and to sort.
  std::map<uint32_t, uint64_t> known_dead;
  if (!is_open()) TM_TRY(Open(known_dead));
  absl::erase_if(files_, [&](const auto& numbered) {
    return numbered.second.is_staged || !listing.data.contains(numbered.second.entry.path);
  });
  std::map<std::string, uint32_t, std::less<>> numbers;
  for (auto& [number, file] : files_) {
    numbers[file.entry.path] = number;
    known_dead.emplace(number, file.dead.cardinality());
    file.killed = {};
  }

  std::map<std::string_view, File*> unread;  // The files whose deletes are to be read.
  for (const auto& [path, listed] : listing.data) {
    const auto known = numbers.find(path);
    TM_ASSIGN(const uint32_t number, known == numbers.end() ? index_.NewNumber() : known->second);
    File& file = files_[number];
    if (known != numbers.end() && file.listed_deletes == listed.deleted &&
        listing.loose == loose_deletes_)
      continue;
    file = {.entry = *listed.entry,
            .listed_deletes = listed.deleted,
            .has_odd_deletes = listed.delete_files > 1};
    file.entry.metrics = {};
    unread[path] = &file;
  }
  loose_deletes_ = listing.loose;
  TM_TRY(ReadAllDeletes(listing, unread));

  // The index may have let go of rows that were dead, and have come back.
  for (const auto& [number, dead] : known_dead) {
    if (!files_.contains(number) || files_.at(number).dead.cardinality() >= dead) continue;
    File file = std::move(files_.extract(number).mapped());
    TM_ASSIGN(const uint32_t new_number, index_.NewNumber());
    files_[new_number] = std::move(file);
  }
  TM_TRY(IndexFiles(known_dead, is_expected));
  return true;
}

// Indexes the files that are not in `known_dead`, and then the stage.
Status LiveRows::IndexFiles(const std::map<uint32_t, uint64_t>& known_dead, bool is_expected) {
  const Warehouse& warehouse = table_.warehouse();
  KeyChanges changes(warehouse.sorting, warehouse.stop);
  int64_t unknown_rows = 0;
  for (const auto& [number, file] : files_)
    unknown_rows += known_dead.contains(number) ? 0 : file.live_rows();
  if (unknown_rows > 0 && !is_expected)
    LogInfo("indexing {} rows of the Iceberg table {}", unknown_rows, state_.name.ToString());
  for (const auto& [number, file] : files_) {
    if (!known_dead.contains(number)) TM_TRY(ReadKeys(number, std::nullopt, changes));
  }
  TM_TRY(ReadStage(changes));
  KeyIndex::Pass pass(index_, space_);
  for (Unfinished none;;) {
    TM_ASSIGN(const KeyChanges::Group* group, changes.Next());
    if (group == nullptr) break;
    TM_TRY(Apply(pass, *group, none));
  }
  TM_TRY(pass.Finish());
  return Save();
}

Status LiveRows::ReadAllDeletes(const Listing& listing,
                                const std::map<std::string_view, File*>& files) {
  for (const Entry* deletes : listing.deletes) {
    TM_TRY(ReadDeletes(table_, *deletes, [&](std::string_view path) -> Positions* {
      const auto found = files.find(path);
      if (found == files.end()) return nullptr;
      found->second->has_odd_deletes |= deletes->target.empty();
      return &found->second->dead;
    }));
  }
  return {};
}

// A staged file's rows have an order. They take the odd numbers, and removals the even ones.
Status LiveRows::ReadKeys(uint32_t number, std::optional<uint64_t> first_order,
                          KeyChanges& changes) {
  const File& file = files_.at(number);
  KeyEncoder keys(state_.layout);
  TM_ASSIGN(auto reader, table_.OpenFile(file.entry, keys.fields()));
  const auto kind = first_order ? KeyChange::Kind::kWritten : KeyChange::Kind::kFound;
  for (uint32_t row = 0; row < file.entry.rows; ++row) {
    if (file.dead.contains(row)) continue;
    const auto record = reader.Read(row);
    if (!record) return Table::Unreadable(file.entry.path, record.error());
    TM_TRY(changes.Add(0, keys.EncodeRecord(*record),
                       first_order ? 2 * (*first_order + row) + 1 : 0,
                       {kind, Location{number, row}.Packed()}));
  }
  return {};
}

Status LiveRows::ReadStage(KeyChanges& changes) {
  uint64_t rows = 0;
  for (Entry& file : state_.stage.data) {
    if (file.metrics.empty()) {
      TM_ASSIGN(const auto reader, table_.OpenFile(file, {}));
      TM_ASSIGN(const auto statistics, reader.Statistics());
      SetMetrics(state_.layout.fields, statistics, file);
    }
    TM_ASSIGN(const uint32_t number, AddStaged(file));
    TM_TRY(ReadKeys(number, std::exchange(rows, rows + file.rows), changes));
  }
  const Fields fields = RemovalFields();
  std::vector<std::string_view> values;
  for (const Entry& file : state_.stage.removals) {
    TM_ASSIGN(auto reader, table_.OpenFile(file, fields));
    for (int64_t row = 0; row < file.rows; ++row) {
      const auto record = reader.Read(row);
      if (!record) return Table::Unreadable(file.path, record.error());
      const char* at = record->data();
      columnar::TakeRecord(fields, at, values);
      TM_TRY(changes.Add(0, columnar::BytesOf(values[0]),
                         2 * columnar::NumberOf<uint64_t>(values[1]), {KeyChange::Kind::kRemoved}));
    }
  }
  return {};
}

Result<uint32_t> LiveRows::AddStaged(const Entry& file) {
  TM_ASSIGN(const uint32_t number, index_.NewNumber());
  files_[number] = {.entry = file, .is_staged = true};
  return number;
}

// Sorts `found_` into the rows that are alive, and those that only the published table has.
void LiveRows::Classify() {
  alive_.clear();
  kept_.clear();
  for (const Location location : found_) {
    const auto file = files_.find(location.file);
    if (file == files_.end() || file->second.dead.contains(location.row)) continue;
    if (!file->second.killed.contains(location.row)) {
      alive_.push_back(location);
    } else if (!file->second.is_staged) {
      kept_.push_back(location);
    }
  }
}

Status LiveRows::Apply(KeyIndex::Pass& pass, const KeyChanges::Group& group,
                       Unfinished& unfinished) {
  using enum KeyChange::Kind;
  TM_TRY(pass.Find(group.key, found_));
  Classify();
  const bool has_key = !state_.layout.key.empty();
  const auto kill = [&](size_t count) {
    for (; count > 0 && !alive_.empty(); --count, alive_.pop_back()) {
      File& file = files_.at(alive_.back().file);
      file.killed.add(alive_.back().row);
      if (!file.is_staged) kept_.push_back(alive_.back());
    }
  };
  unfinished.patches.clear();
  for (const auto [kind, value] : group.changes) {
    if (kind != kPatched) unfinished.patches.clear();
    if (kind == kRemoved) {
      kill(has_key ? SIZE_MAX : 1);
      ++removed_keys_;
    } else if (kind == kFound || kind == kWritten) {
      kill(has_key && kind == kWritten ? SIZE_MAX : 0);
      alive_.push_back(Location::Unpack(value));
    } else {
      if (unfinished.patches.empty()) {
        unfinished.old_row = alive_.empty() ? Location() : alive_.back();
        unfinished.is_moved = kind == kMoved;
      }
      unfinished.patches.push_back(value);
    }
  }
  kept_.insert(kept_.end(), alive_.begin(), alive_.end());
  return pass.Set(kept_);
}

Result<Location> LiveRows::Find(std::string_view key) {
  TM_TRY(KeyIndex::Pass(index_, space_).Find(key, found_));
  Classify();
  return alive_.empty() ? Location() : alive_.back();
}

Status LiveRows::NotePublished() {
  constexpr uint64_t kRemovedKeysMin = 1'000'000;
  absl::erase_if(files_, [](const auto& numbered) { return numbered.second.live_rows() <= 0; });
  uint64_t rows = 0;
  for (auto& [number, file] : files_) {
    file.dead |= file.killed;
    file.killed = {};
    file.listed_deletes = static_cast<int64_t>(file.dead.cardinality());
    file.is_staged = file.has_odd_deletes = false;
    file.entry.metrics = {};
    rows += file.live_rows();
  }
  loose_deletes_.clear();
  // A key that never comes again keeps its entry, so the index of a queue would grow for ever.
  return removed_keys_ > std::max(kRemovedKeysMin, 2 * rows) ? Reset() : Save();
}

}  // namespace tidemark::iceberg
