#include "store/catalog.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"
#include "sql/sqlstate.h"

namespace tidemark::store {
namespace {

std::string DescriptorKey(const Descriptor& table) {
  std::string key(meta::kDescriptor);
  AppendBigEndian(table.id, key);
  AppendBigEndian(table.version, key);
  return key;
}

auto FirstAfter(const std::vector<DescriptorPtr>& history, Timestamp timestamp) {
  return std::ranges::upper_bound(history, timestamp, {}, &Descriptor::valid_from);
}

}  // namespace

Result<std::string> LocalName(const TableName& name) {
  const std::vector<std::string>& parts = name.parts;
  const std::string schema = parts.size() > 1 ? parts[parts.size() - 2] : "public";
  if (schema == "pg_catalog" || schema == "information_schema") {
    return NoCatalogs();
  }
  if (schema == "public" &&
      (parts.size() < 3 || (parts.size() == 3 && parts[0] == kDatabaseName))) {
    return parts.back();
  }
  return SqlError(
      sqlstate::kUnknownSchema,
      fmt::format("{} is not in the schema tidemark.public, the store's only one", name.ToString()),
      "give the table's name alone");
}

Error NoSuchTable(std::string_view name, const std::vector<DescriptorPtr>& tables) {
  std::vector<std::string_view> names;
  for (const DescriptorPtr& table : tables) names.push_back(table->name);
  const auto meant = NearMiss(name, names);
  return SqlError(sqlstate::kUnknownTable,
                  fmt::format("the table \"{}\" does not exist", Abbreviate(name, 100)),
                  meant ? fmt::format("did you mean \"{}\"?", *meant) : "SHOW TABLES lists them");
}

Status Catalog::Load(Engine& engine) {
  TM_ASSIGN(auto last_id, engine.ReadMeta(meta::kLastId));
  last_id_ = ParseNumber<uint32_t>(last_id[""]).value_or(0);
  TM_ASSIGN(const auto stored, engine.ReadMeta(meta::kDescriptor));
  for (const auto& [key, bytes] : stored) {
    TM_ASSIGN(Descriptor table, Descriptor::Parse(bytes));
    Publish(std::make_shared<Descriptor>(std::move(table)));
  }
  return {};
}

DescriptorPtr Catalog::AtLocked(uint32_t table_id, Timestamp timestamp) const {
  const auto found = tables_.find(table_id);
  if (found == tables_.end()) return nullptr;
  const auto next = FirstAfter(found->second, timestamp);
  return next == found->second.begin() || next[-1]->dropped ? nullptr : next[-1];
}

DescriptorPtr Catalog::At(uint32_t table_id, Timestamp timestamp) const {
  const std::lock_guard lock(mutex_);
  return AtLocked(table_id, timestamp);
}

DescriptorPtr Catalog::Named(std::string_view name, Timestamp timestamp) const {
  const std::lock_guard lock(mutex_);
  const auto found = once_named_.find(name);
  if (found == once_named_.end()) return nullptr;
  for (const uint32_t id : found->second) {
    if (DescriptorPtr table = AtLocked(id, timestamp); table && table->name == name) return table;
  }
  return nullptr;
}

std::vector<DescriptorPtr> Catalog::Tables(Timestamp timestamp) const {
  const std::lock_guard lock(mutex_);
  std::vector<DescriptorPtr> tables;
  for (const auto& [id, history] : tables_) {
    if (DescriptorPtr table = AtLocked(id, timestamp)) tables.push_back(std::move(table));
  }
  return tables;
}

DescriptorPtr Catalog::After(uint32_t table_id, Timestamp timestamp) const {
  const std::lock_guard lock(mutex_);
  const History& history = tables_.at(table_id);
  const auto next = FirstAfter(history, timestamp);
  return next == history.end() ? nullptr : *next;
}

std::vector<DescriptorPtr> Catalog::NextChanges(Window window) const {
  const std::lock_guard lock(mutex_);
  std::vector<DescriptorPtr> tables;
  for (auto next = by_start_.upper_bound(window.after);
       next != by_start_.end() && next->first <= window.through; ++next) {
    window.through = next->first;
    tables.push_back(next->second);
  }
  return tables;
}

std::set<uint32_t> Catalog::IdsInUse() const {
  std::set<uint32_t> ids;
  for (const auto& [id, history] : tables_) {
    for (const DescriptorPtr& table : history) {
      ids.insert(table->storage_id);
      for (const ColumnDescriptor& column : table->columns) ids.insert(column.sequence_id);
    }
  }
  ids.erase(0);
  return ids;
}

uint32_t Catalog::NewId() {
  const std::lock_guard lock(mutex_);
  TM_CHECK(last_id_ < INT32_MAX);
  return ++last_id_;
}

void Catalog::Stage(const Descriptor& table, Batch& batch) const {
  batch.PutMeta(DescriptorKey(table), table.Serialize());
  const std::lock_guard lock(mutex_);
  batch.PutMeta(meta::kLastId, std::to_string(last_id_));
}

void Catalog::Publish(DescriptorPtr table) {
  const std::lock_guard lock(mutex_);
  once_named_[table->name].insert(table->id);
  by_start_.emplace(table->valid_from, table);
  tables_[table->id].push_back(std::move(table));
}

std::vector<uint32_t> Catalog::Prune(Timestamp threshold, Batch& batch) {
  const std::lock_guard lock(mutex_);
  const std::set<uint32_t> before = IdsInUse();
  once_named_.clear();
  by_start_.erase(by_start_.begin(), by_start_.upper_bound(threshold));
  for (auto& [id, history] : tables_) {
    auto kept = FirstAfter(history, threshold);
    if (kept != history.begin() && !kept[-1]->dropped) --kept;
    std::for_each(history.cbegin(), kept,
                  [&](const auto& old) { batch.DeleteMeta(DescriptorKey(*old)); });
    history.erase(history.begin(), kept);
    for (const DescriptorPtr& table : history) once_named_[table->name].insert(id);
  }
  std::erase_if(tables_, [](const auto& entry) { return entry.second.empty(); });
  std::vector<uint32_t> unused;
  std::ranges::set_difference(before, IdsInUse(), std::back_inserter(unused));
  return unused;
}

}  // namespace tidemark::store
