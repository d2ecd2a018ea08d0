#include <algorithm>
#include <cmath>

#include "sink/iceberg/maintenance.h"
#include "sink/iceberg/snapshot_writer.h"
#include "sink/iceberg/table_copy.h"

namespace tidemark::iceberg {
namespace {

// A file is rewritten once this part of its rows is dead, unless those are few.
constexpr double kDeadShareMax = 0.05;
constexpr uint64_t kDeadRowsMin = 1000;
// This many files of a similar size are merged, so a row is rewritten each time that its file grows
// by this factor.
constexpr size_t kMergedFiles = 5;
constexpr int kTierMax = 4;

using File = LiveRows::File;
using FileGroup = std::vector<const File*>;

double DeadShare(const File& file) {
  return static_cast<double>(file.dead.cardinality()) / static_cast<double>(file.entry.rows);
}

// Returns the groups of files that are worth a rewrite, the most pressing first.
std::vector<FileGroup> FindGroups(const LiveRows::FilesByNumber& files, const Config& config) {
  FileGroup worn;
  std::map<int, FileGroup, std::greater<>> tiers;
  for (const auto& [number, file] : files) {
    const double fullness = DataWriter::Fullness(file.entry, config) * (1 - DeadShare(file));
    const auto tier =
        static_cast<int>(std::min<double>(-std::log(fullness) / std::log(kMergedFiles), kTierMax));
    if (DeadShare(file) >= kDeadShareMax && file.dead.cardinality() >= kDeadRowsMin) {
      worn.push_back(&file);
    } else if (tier > 0) {
      tiers[tier].push_back(&file);
    }
  }
  std::vector<FileGroup> groups;
  for (auto& [tier, small] : tiers) {
    for (std::span rest(small); rest.size() >= kMergedFiles;) {
      const size_t count = rest.size() < 2 * kMergedFiles ? rest.size() : kMergedFiles;
      groups.emplace_back(rest.begin(), rest.begin() + static_cast<ptrdiff_t>(count));
      rest = rest.subspan(count);
    }
  }
  std::ranges::sort(worn, std::greater(), [](const File* file) { return DeadShare(*file); });
  for (const File* file : worn) groups.push_back({file});
  return groups;
}

FileGroup ChooseFiles(const LiveRows::FilesByNumber& files, const Config& config, double budget) {
  FileGroup chosen;
  for (const FileGroup& group : FindGroups(files, config)) {
    if (budget <= 0) break;
    for (const File* file : group) {
      chosen.push_back(file);
      budget -= DataWriter::Fullness(file->entry, config);
    }
  }
  // A name starts with its commit, so rows of one age stay together.
  std::ranges::sort(chosen, {},
                    [](const File* file) -> const std::string& { return file->entry.path; });
  return chosen;
}

// A rewrite would put nulls where an older file stands for the default.
bool HasInitialDefault(const Fields& fields) {
  return std::ranges::any_of(fields, [](const Field& field) {
    return (!field.extras.empty() && Json::parse(field.extras).contains("initial-default")) ||
           HasInitialDefault(field.children);
  });
}

// The table's schema may have fields that the feed does not write, and their values stay.
Result<std::vector<Entry>> Rewrite(Table& table, const FileGroup& files) {
  const Fields& schema = table.metadata().schema;
  std::vector<Entry> written;
  std::unique_ptr<DataWriter> writer;
  const auto finish = [&]() -> Status {
    TM_ASSIGN(Entry entry, std::exchange(writer, nullptr)->Finish());
    written.push_back(std::move(entry));
    return {};
  };
  for (const File* file : files) {
    TM_ASSIGN(auto reader, table.OpenFile(file->entry, schema));
    for (uint32_t row = 0; row < file->entry.rows; ++row) {
      if (file->dead.contains(row)) continue;
      const auto record = reader.Read(row);
      if (!record) return Table::Unreadable(file->entry.path, record.error());
      if (writer == nullptr) writer = std::make_unique<DataWriter>(table, schema);
      writer->records().Append(*record);
      TM_TRY(writer->Added());
      if (writer->is_full()) TM_TRY(finish());
    }
  }
  if (writer != nullptr) TM_TRY(finish());
  return written;
}

}  // namespace

Status Compact(TableCopy& copy, double written) {
  Table& table = copy.table();
  LiveRows& rows = copy.rows();
  const TableState& state = copy.state();
  if (!rows.is_open() || HasInitialDefault(table.metadata().schema)) return {};
  TM_TRY(rows.Sync());
  const FileGroup files = ChooseFiles(rows.files(), table.warehouse().config, 1 + 2 * written);
  if (files.empty() || std::ranges::any_of(files, &File::has_odd_deletes)) return {};
  std::set<std::string, std::less<>> paths;
  for (const File* file : files) paths.insert(file->entry.path);
  Edit edit{.removes =
                [&](const Entry& file) {
                  return paths.contains(file.is_data() ? file.path : file.target);
                },
            .keeps_rows = true,
            .summary = copy.SummaryOf(state.published, state.resolved)};
  TM_ASSIGN(edit.added, Rewrite(table, files));
  // The rewrite is given up once this writer's files have changed, which its own commit does too.
  return table.Alter({}, [&](const History& /*history*/) -> Result<std::optional<Change>> {
    TM_ASSIGN(const bool has_changed, rows.Sync(true));
    if (has_changed || table.claim().commit != state.published) return std::nullopt;
    Change change(table.name(), table.metadata());
    TM_TRY(WriteSnapshot(table, edit, change));
    return change;
  });
}

}  // namespace tidemark::iceberg
