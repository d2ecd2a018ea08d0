#include "sink/iceberg/roster.h"

#include <algorithm>

#include "base/log.h"

namespace tidemark::iceberg {
namespace {

// Whether the stage gives a field's name to a new field, in which the older rows have no values.
bool ReplacesField(TableCopy& copy) {
  return std::ranges::any_of(copy.table().metadata().schema, [&](const Field& published) {
    const Layout& layout = copy.state().layout;
    return layout.retired.contains(published.id) &&
           std::ranges::count(layout.fields, published.name, &Field::name) != 0;
  });
}

}  // namespace

void Roster::Restore(std::vector<TableState> tables) {
  for (TableState& state : tables) {
    const TableName name = state.name;
    copies_[name] = std::make_unique<TableCopy>(std::make_unique<Table>(warehouse_, name),
                                                std::move(state), index_);
  }
}

bool Roster::KeepsOwnRows(const TableVersion& version, bool was_dropped) const {
  return !version.key.empty() &&
         (options_.on_drop == OnRemoval::kIgnore ||
          (!was_dropped && warehouse_.config.existing_rows == ExistingRows::kKeep));
}

Status Roster::Start(const SourceSchema& source) {
  struct Examined {
    std::unique_ptr<Table> table;
    Newcomer newcomer;
    std::optional<History> history;
  };
  std::vector<Examined> newcomers;
  std::vector<TableCopy*> resumed;
  std::set<TableName> names;
  for (const TableVersion& version : source.tables) {
    const TableName& name = *names.insert(warehouse_.config.NameOf(version.path)).first;
    const Newcomer newcomer{version, !source.needs_no_scan.contains(version.table_id),
                            KeepsOwnRows(version, false)};
    const auto known = copies_.find(name);
    // The table was taken from the feed and added again, so it has missed deletes.
    if (known != copies_.end() && source.skipped_until_scan.contains(version.table_id) &&
        !newcomer.keeps_own_rows) {
      TM_TRY(Erase(*known->second));
    } else if (known != copies_.end()) {
      resumed.push_back(by_id_[version.table_id] = known->second.get());
      continue;
    }
    newcomers.push_back({std::make_unique<Table>(warehouse_, name), newcomer});
  }
  const auto resume = [&](size_t index) -> Status {
    TableCopy& copy = *resumed[index];
    TM_ASSIGN(History history, copy.table().Reload());
    TM_TRY(Conform(copy.table(), std::move(history), copy.state().layout));
    copy.state().has_left = false;
    return {};
  };
  const auto examine = [&](size_t index) -> Status {
    auto& [table, newcomer, history] = newcomers[index];
    TM_ASSIGN(history, Examine(*table, newcomer));
    if (history) history->snapshots.clear();
    return {};
  };
  const auto add = [&](size_t index) {
    auto& [table, newcomer, history] = newcomers[index];
    return Add(std::move(table), newcomer, std::move(history));
  };
  TM_TRY(warehouse_.storage.ForEach(resumed.size(), resume));
  TM_TRY(warehouse_.storage.ForEach(newcomers.size(), examine));
  TM_TRY(warehouse_.storage.ForEach(newcomers.size(), add));
  for (auto next = copies_.begin(); next != copies_.end();) {
    TableCopy& copy = *(next++)->second;
    if (names.contains(copy.state().name)) continue;
    if (copy.state().stage.is_due) TM_TRY(copy.table().Reload());
    // No notice tells how far the scan had come of a table that ALTER CHANGEFEED has dropped.
    TM_TRY(Leave(copy, !copy.state().has_left));
  }
  return {};
}

Status Roster::Add(std::unique_ptr<Table> table, const Newcomer& newcomer,
                   std::optional<History> history) {
  TM_ASSIGN(TableState state, Admit(*table, newcomer, std::move(history)));
  auto& copy = copies_[table->name()];
  copy = std::make_unique<TableCopy>(std::move(table), std::move(state), index_);
  by_id_[newcomer.version.table_id] = copy.get();
  return copy->state().stage.starts_over ? copy->StartOver() : Status();
}

Status Roster::Follow(const Row& notice) {
  const TableVersion& version = *notice.table;
  if (notice.operation == Operation::kDefine && notice.before_table == nullptr)
    return Join(version);
  if (!by_id_.contains(version.table_id)) return {};
  TableCopy& copy = CopyOf(version);
  if (notice.operation == Operation::kDefine) return applier_.Bind(copy, version);
  const bool is_drop = notice.operation == Operation::kDrop;
  if (!notice.cells.empty()) {
    return is_drop && options_.on_drop != OnRemoval::kEmit ? Status()
                                                           : applier_.RemovePartition(copy, notice);
  }
  if (!is_drop) {
    applier_.Forget(copy);
    return copy.StartOver();
  }
  TM_TRY(applier_.Settle());
  return Leave(copy, notice.awaits_scan);
}

Status Roster::Join(const TableVersion& version) {
  const Newcomer newcomer{version, true, KeepsOwnRows(version, true)};
  auto table = std::make_unique<Table>(warehouse_, warehouse_.config.NameOf(version.path));
  if (const auto known = copies_.find(table->name()); known != copies_.end()) {
    TableCopy& copy = *known->second;
    if (newcomer.keeps_own_rows) {
      by_id_[version.table_id] = &copy;
      copy.state().has_left = false;
      // The predecessor's columns match by their names.
      std::ranges::fill(copy.state().layout.column_ids, 0);
      return applier_.Bind(copy, version);
    }
    TM_TRY(Erase(copy));
  }
  TM_ASSIGN(auto history, Examine(*table, newcomer));
  return Add(std::move(table), newcomer, std::move(history));
}

// A part of a scan must not replace the table's rows or values, so then the table stays as it was.
Status Roster::Leave(TableCopy& copy, bool awaits_scan) {
  TableState& state = copy.state();
  if (!std::exchange(state.has_left, true))
    LogInfo("the Iceberg table {} stays, with its rows", state.name.ToString());
  absl::erase_if(by_id_, [&](const auto& entry) { return entry.second == &copy; });
  const bool is_partial =
      awaits_scan && state.stage.has_scan && (state.stage.starts_over || ReplacesField(copy));
  return is_partial || !state.stage.is_due ? Erase(copy) : Status();
}

Status Roster::Erase(TableCopy& copy) {
  applier_.Forget(copy);
  TM_TRY(copy.rows().Reset());
  absl::erase_if(by_id_, [&](const auto& entry) { return entry.second == &copy; });
  copies_.erase(TableName(copy.state().name));
  return {};
}

Status Roster::Prune() {
  for (auto next = copies_.begin(); next != copies_.end();) {
    TableCopy& copy = *(next++)->second;
    if (copy.state().has_left && !copy.state().stage.is_due) TM_TRY(Erase(copy));
  }
  return {};
}

}  // namespace tidemark::iceberg
