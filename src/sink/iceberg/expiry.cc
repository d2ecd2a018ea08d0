#include <absl/container/flat_hash_set.h>
#include <fmt/core.h>

#include <algorithm>

#include "sink/iceberg/maintenance.h"
#include "sink/iceberg/state.h"

namespace tidemark::iceberg {
namespace {

template <typename Number>
Number NumberIn(const Properties& properties, std::string_view name, Number absent) {
  const auto found = properties.find(name);
  return found == properties.end() ? absent : ParseNumber<Number>(found->second).value_or(absent);
}

// A reader may have begun with a snapshot at any time until the next one, so its age counts from
// then. The user's own tags and branches keep their snapshots.
std::optional<Change> ChooseExpired(const Table& table, const History& history, int64_t before) {
  const Metadata& metadata = table.metadata();
  std::map<int64_t, int64_t> used_until;
  for (const auto& [id, snapshot] : history.snapshots) used_until[id] = snapshot.time_millis;
  for (const auto& [id, snapshot] : history.snapshots) {
    const auto parent = snapshot.parent ? used_until.find(*snapshot.parent) : used_until.end();
    if (parent != used_until.end()) parent->second = std::max(parent->second, snapshot.time_millis);
  }
  const std::vector<const Snapshot*> ancestry = history.Ancestry(metadata.current);
  const auto kept =
      NumberIn<size_t>(metadata.properties, "history.expire.min-snapshots-to-keep", 1);
  for (size_t age = 0; age < std::min(std::max<size_t>(kept, 1), ancestry.size()); ++age)
    used_until.erase(ancestry[age]->id);
  for (const auto& [name, id] : history.refs) {
    if (!name.starts_with(kTagPrefix)) used_until.erase(id);
  }
  std::erase_if(used_until, [&](const auto& entry) { return entry.second >= before; });
  if (used_until.empty()) return std::nullopt;
  Change change(table.name(), metadata);
  for (const auto& [name, id] : history.refs) {
    if (used_until.contains(id)) change.Update("remove-snapshot-ref", {{"ref-name", name}});
  }
  // Older catalogs take one id at a time.
  for (const auto& [id, until] : used_until)
    change.Update("remove-snapshots", {{"snapshot-ids", Json::array({id})}});
  return change;
}

// Returns the last of this writer's commits that the oldest snapshot of the main branch has. A file
// of that commit, or of an earlier one, can be in a later snapshot only if it is in that one.
uint64_t LastCommitAtRoot(const Table& table, const History& history) {
  const Warehouse& warehouse = table.warehouse();
  const std::vector<const Snapshot*> ancestry = history.Ancestry(table.metadata().current);
  const auto oldest =
      std::find_if(ancestry.rbegin(), ancestry.rend(), [&](const Snapshot* snapshot) {
        const auto writer = snapshot->summary.find(kWriterProperty);
        return writer != snapshot->summary.end() && writer->second == warehouse.WriterName();
      });
  if (oldest == ancestry.rend()) return table.claim().commit;
  return NumberIn<uint64_t>((*oldest)->summary,
                            oldest == ancestry.rbegin() ? kCommitProperty : kPreviousCommitProperty,
                            0);
}

}  // namespace

int64_t RetentionMillis(const Table& table) {
  return NumberIn<int64_t>(table.metadata().properties, "history.expire.max-snapshot-age-ms",
                           table.warehouse().config.expire_after / std::chrono::milliseconds(1));
}

Status Expire(Table& table) {
  TM_ASSIGN(History latest, table.Reload());
  if (table.metadata().Property("gc.enabled") == "false") return {};
  const int64_t before = NowMillis() - RetentionMillis(table);
  TM_TRY(table.Alter(latest, [&](const History& history) {
    latest = history;
    return ChooseExpired(table, history, before);
  }));
  return RemoveGarbage(table, latest);
}

// A snapshot has only its parent's files and new ones, so those between the main branch's oldest
// and its newest need not be read. The same pass finds what a crash, a conflict or another engine's
// expiry has left.
Status RemoveGarbage(Table& table, const History& history) {
  const uint64_t last_commit = LastCommitAtRoot(table, history);
  const std::optional<Snapshot>& current = table.metadata().current;
  if (!current) return {};
  const std::vector<const Snapshot*> ancestry = history.Ancestry(current);
  std::set<int64_t> between;
  for (size_t age = 1; age + 1 < ancestry.size(); ++age) between.insert(ancestry[age]->id);
  absl::flat_hash_set<std::string> used;
  Contents contents;
  for (const auto& [id, snapshot] : history.snapshots) {
    used.emplace(FileNameOf(snapshot.manifest_list));
    if (between.contains(id)) continue;
    TM_ASSIGN(contents, table.ReadContentsOf(snapshot, contents));
    for (const auto& manifest : contents) used.emplace(FileNameOf(manifest->path));
    ForEachFile(contents, [&](const Entry& file) { used.emplace(FileNameOf(file.path)); });
  }
  const std::string prefix = table.warehouse().FilePrefix();
  for (const char* part : {"/data", "/metadata"}) {
    const std::string directory = table.metadata().location + part;
    TM_ASSIGN(const auto names, table.files().List(directory, prefix));
    for (const std::string& name : names) {
      const auto commit = ParseNumber<uint64_t>(std::string_view(name).substr(
          prefix.size(), name.find('-', prefix.size()) - prefix.size()));
      if (commit && *commit <= last_commit && !used.contains(name))
        TM_TRY(table.files().Remove(fmt::format("{}/{}", directory, name)));
    }
  }
  return {};
}

}  // namespace tidemark::iceberg
