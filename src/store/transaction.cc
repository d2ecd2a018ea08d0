#include "store/transaction.h"

#include <algorithm>

namespace tidemark::store {
namespace {

// The memory that holding and committing one pair takes, besides the pair's bytes.
constexpr size_t kEntryBytes = 160;

void AppendPairs(const Descriptor& table, std::string_view row, const Transaction::Write& write,
                 Pairs& pairs) {
  if (table.families.size() == 1) return pairs.Append(row, 0, write.change, write.cells);
  std::vector<std::string> parts(table.families.size());
  ForEachCell(write.cells, [&](size_t id, Cell cell) {
    // The column was dropped after the row was written.
    if (table.positions[id] >= table.columns.size()) return;
    AppendCell(static_cast<uint32_t>(id), cell, parts[table.columns[table.positions[id]].family]);
  });
  for (size_t family = 0; family < parts.size(); ++family) {
    if (write.change != Change::kUpdate || (write.families >> family & 1) != 0) {
      pairs.Append(row, family, write.change, parts[family]);
    }
  }
}

}  // namespace

DescriptorPtr Transaction::FindTable(std::string_view name) const {
  for (const auto& [id, table] : defined_) {
    if (table->name == name && !table->dropped) return table;
  }
  DescriptorPtr table = store_.catalog().Named(name, snapshot());
  return table && !defined_.contains(table->id) ? table : nullptr;
}

Result<DescriptorPtr> Transaction::Table(const TableName& name) const {
  TM_ASSIGN(const std::string local, LocalName(name));
  if (DescriptorPtr table = FindTable(local)) return table;
  return NoSuchTable(local, Tables());
}

std::vector<DescriptorPtr> Transaction::Tables() const {
  std::vector<DescriptorPtr> tables = store_.catalog().Tables(snapshot());
  std::erase_if(tables, [&](const DescriptorPtr& table) { return defined_.contains(table->id); });
  for (const auto& [id, table] : defined_) {
    if (!table->dropped) tables.push_back(table);
  }
  std::ranges::sort(tables, {}, &Descriptor::name);
  return tables;
}

Status Transaction::Define(Descriptor table) {
  TM_TRY(table.Complete());
  TM_TRY(memory_.Add(table.columns.size() * sizeof(ColumnDescriptor)));
  const DescriptorPtr committed = store_.catalog().At(table.id, snapshot());
  const DescriptorPtr previous = defined_.contains(table.id) ? defined_[table.id] : committed;
  const bool has_new_storage = !previous || previous->storage_id != table.storage_id;
  if (previous && (table.dropped || has_new_storage)) ForgetStorage(previous->storage_id);
  if (has_new_storage) AddSplit(table, {StoragePrefix(table.storage_id)});
  table.version = committed ? committed->version + 1 : 1;
  if (table.dropped && !committed) {
    defined_.erase(table.id);
  } else {
    const uint32_t id = table.id;
    defined_[id] = std::make_shared<Descriptor>(std::move(table));
  }
  return {};
}

void Transaction::ForgetStorage(uint32_t storage_id) {
  const Span span = PrefixSpan(StoragePrefix(storage_id));
  writes_.erase(writes_.lower_bound(span.start), writes_.lower_bound(span.end));
  splits_.erase(splits_.lower_bound(span.start), splits_.lower_bound(span.end));
}

void Transaction::Touch(const Descriptor& table) { table_of_storage_[table.storage_id] = table.id; }

void Transaction::AddSplit(const Descriptor& table, Split split) {
  Touch(table);
  splits_.emplace(std::move(split.key), std::move(split.label));
}

Status Transaction::Put(const Descriptor& table, std::string_view row, Write write) {
  Touch(table);
  // Rows often come in key order.
  const bool is_last = writes_.empty() || writes_.rbegin()->first < row;
  const auto entry = is_last ? writes_.end() : writes_.lower_bound(row);
  if (entry == writes_.end() || entry->first != row) {
    TM_TRY(memory_.Add(table.families.size() * (kEntryBytes + row.size()) + write.cells.size()));
    writes_.emplace_hint(entry, row, std::move(write));
    return {};
  }
  Write& earlier = entry->second;
  TM_TRY(memory_.Set(memory_.bytes() + write.cells.size() - earlier.cells.size()));
  if (earlier.change == Change::kInsert && write.change == Change::kDelete) {
    writes_.erase(entry);
    return {};
  }
  if (earlier.change == Change::kInsert) write.change = Change::kInsert;
  if (earlier.change == Change::kDelete)
    write = {std::move(write.cells), ~uint64_t{0}, Change::kUpdate};
  write.families |= earlier.families;
  earlier = std::move(write);
  return {};
}

Status Transaction::Lock(const Descriptor& table, std::string_view row) {
  Touch(table);
  return locks_.emplace(row).second ? memory_.Add(kEntryBytes + row.size()) : Status();
}

Status Transaction::Commit(const std::stop_token& stop) {
  if (!has_changes()) return {};
  CommitRequest request{.snapshot = snapshot()};
  std::set<uint32_t> table_ids;
  for (const auto& [storage_id, table_id] : table_of_storage_) table_ids.insert(table_id);
  for (const auto& [id, table] : defined_) {
    table_ids.insert(id);
    request.descriptors.push_back(*table);
  }
  request.table_ids.assign(table_ids.begin(), table_ids.end());
  for (const auto& [key, label] : splits_) request.splits.push_back({key, label});

  size_t bytes = 0;
  for (const auto& [row, write] : writes_) bytes += row.size() + write.cells.size() + 6;
  request.pairs.Reserve(bytes);
  DescriptorPtr table;
  for (auto& [row, write] : writes_) {
    if (!table || table->storage_id != StorageOf(row)) {
      const uint32_t id = table_of_storage_.at(StorageOf(row));
      table = defined_.contains(id) ? defined_[id] : store_.catalog().At(id, snapshot());
    }
    AppendPairs(*table, row, write, request.pairs);
    // Free the cells, so that a large transaction is not held twice.
    std::string().swap(write.cells);
    request.rows.emplace_back(row);
  }
  request.locked_rows.assign(locks_.begin(), locks_.end());
  const auto locked = request.rows.insert(request.rows.end(), locks_.begin(), locks_.end());
  std::inplace_merge(request.rows.begin(), locked, request.rows.end());
  return store_.committer().Write(request, std::move(turn_), stop);
}

}  // namespace tidemark::store
