#include "store/exec/table_writer.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "sql/sqlstate.h"
#include "sql/value/text_form.h"

namespace tidemark::store {
namespace {

Error NullIn(const Descriptor& table, size_t position) {
  return SqlError(sqlstate::kNotNullViolation,
                  fmt::format("the column \"{}\" of \"{}\" cannot be null",
                              table.columns[position].name, table.name),
                  "give it a value");
}

Error TooLarge(std::string_view what, size_t bytes_max) {
  return SqlError(sqlstate::kLimitExceeded,
                  fmt::format("the {} is larger than {}", what, FormatBytes(bytes_max)),
                  "keep less in it");
}

std::string KeyCells(const Descriptor& table, std::span<const Cell> cells) {
  std::string stored;
  for (const size_t position : table.key) {
    AppendCell(table.columns[position].id, cells[position], stored);
  }
  return stored;
}

}  // namespace

Result<std::vector<size_t>> FindColumns(const Descriptor& table,
                                        const std::vector<std::string>& names) {
  std::vector<size_t> positions(names.empty() ? table.columns.size() : 0);
  std::iota(positions.begin(), positions.end(), 0);
  for (const std::string& name : names) {
    const auto position = table.FindColumn(name);
    if (!position) {
      std::vector<std::string_view> known;
      for (const ColumnDescriptor& column : table.columns) known.push_back(column.name);
      return sql::NoSuchColumn(name, known);
    }
    if (std::ranges::count(positions, *position) != 0) {
      return SqlError(sqlstate::kDuplicateColumn,
                      fmt::format("the column \"{}\" is named twice", name));
    }
    positions.push_back(*position);
  }
  return positions;
}

TableWriter::TableWriter(Context& context, DescriptorPtr table)
    : context_(context),
      table_(std::move(table)),
      finder_(*context.transaction, *table_),
      defaults_(table_->columns.size()),
      moved_memory_(context.memory) {}

Result<std::optional<sql::Expr>> TableWriter::BindValue(sql::Binder& binder,
                                                        const sql::ast::Expr& value,
                                                        size_t position) const {
  std::optional<sql::Expr> bound;
  if (value.kind == sql::ast::Expr::Kind::kDefault) return bound;
  const ColumnDescriptor& column = table_->columns[position];
  TM_ASSIGN(bound, binder.BindAs(value, column.type, column.name));
  return bound;
}

Result<Assignments> TableWriter::BindAssignments(sql::Binder& binder,
                                                 const std::vector<sql::ast::Named>& parsed) const {
  Assignments assignments;
  if (parsed.empty()) return assignments;
  std::vector<std::string> names;
  for (const sql::ast::Named& assignment : parsed) names.push_back(assignment.name);
  TM_ASSIGN(assignments.positions, FindColumns(*table_, names));
  for (size_t index = 0; index < parsed.size(); ++index) {
    const size_t position = assignments.positions[index];
    TM_ASSIGN(assignments.values.emplace_back(), BindValue(binder, parsed[index].value, position));
    if (!table_->IsKey(position)) continue;
    for (const size_t part : table_->key) binder.BindColumn(part);
  }
  return assignments;
}

Result<sql::Value> TableWriter::DefaultOf(size_t position) {
  const ColumnDescriptor& column = table_->columns[position];
  if (column.sequence_id != 0) {
    TM_ASSIGN(const int64_t next,
              context_.transaction->store().sequences().Next(column.sequence_id));
    return CheckInteger(next, column.type.scalar);
  }
  if (column.parsed_default == nullptr) return sql::Value();
  if (!defaults_[position]) {
    sql::Binder binder(context_.environment);
    TM_ASSIGN(defaults_[position], BindValue(binder, *column.parsed_default, position));
  }
  return Evaluate(*defaults_[position], {{}, context_.stop});
}

Status TableWriter::FillDefaults(std::span<const size_t> given, std::span<sql::Value> row) {
  if (given.size() == row.size()) return {};
  sql::Frame frame{{}, context_.stop};
  for (size_t position = 0; position < row.size(); ++position) {
    if (std::ranges::count(given, position) != 0) continue;
    TM_ASSIGN(row[position], DefaultOf(position));
    TM_TRY(frame.Hold(row[position], table_->columns[position].type));
  }
  return {};
}

Result<std::string> TableWriter::KeyOf(std::span<const sql::Value> row) const {
  std::string key = StoragePrefix(table_->storage_id);
  for (const size_t position : table_->key) {
    if (row[position].is_null()) return NullIn(*table_, position);
    AppendKey(row[position], table_->columns[position].type, key);
  }
  if (key.size() > kKeyBytesMax) return TooLarge("primary key", kKeyBytesMax);
  return key;
}

Status TableWriter::AppendValue(size_t position, const sql::Value& value, std::string& cells) {
  const ColumnDescriptor& column = table_->columns[position];
  if (value.is_null() && column.not_null) return NullIn(*table_, position);
  text_.clear();
  if (!value.is_null()) AppendText(value, column.type, text_);
  AppendCell(column.id, value.is_null() ? Cell{} : Cell::Text(text_), cells);
  return cells.size() > kRowBytesMax ? TooLarge("row", kRowBytesMax) : Status();
}

Status TableWriter::RefuseIfPresent(const std::string& key) {
  TM_ASSIGN(const bool present, finder_.Find(key));
  if (!present) return {};
  return SqlError(sqlstate::kUniqueViolation,
                  fmt::format("duplicate key: \"{}\" already has the row {}", table_->name,
                              table_->DescribeKey(finder_.cells())),
                  "use UPSERT, or INSERT ... ON CONFLICT");
}

Status TableWriter::Insert(std::span<const sql::Value> row) {
  TM_ASSIGN(const std::string key, KeyOf(row));
  TM_TRY(RefuseIfPresent(key));
  return InsertAbsent(key, row);
}

Status TableWriter::InsertAbsent(const std::string& key, std::span<const sql::Value> row) {
  std::string cells;
  for (size_t position = 0; position < table_->columns.size(); ++position) {
    TM_TRY(AppendValue(position, row[position], cells));
  }
  cells.shrink_to_fit();
  return Add(key, std::move(cells));
}

Status TableWriter::Add(const std::string& key, std::string cells) {
  // Refuse to replace a deleted row with one whose key is equal but written differently. A feed
  // would show the row under a new key, with no delete of the old key.
  const Transaction::Writes& writes = context_.transaction->writes();
  if (const auto deleted = writes.find(key); deleted != writes.end()) {
    std::vector<Cell> decoded(table_->columns.size());
    table_->Decode(cells, decoded);
    if (KeyCells(*table_, decoded) != deleted->second.cells) {
      return Lacks("a way to change only how a key is written, as from 1.0 to 1.00",
                   "delete the row in one transaction, and insert it in the next");
    }
  }
  return context_.transaction->Put(*table_, key, {.cells = std::move(cells)});
}

Status TableWriter::Update(const TableReader& old, const Assignments& assignments,
                           sql::Values& slots) {
  sql::Values values;
  sql::Frame frame{slots, context_.stop};
  for (size_t index = 0; index < assignments.values.size(); ++index) {
    const std::optional<sql::Expr>& value = assignments.values[index];
    const size_t position = assignments.positions[index];
    TM_ASSIGN(values.emplace_back(), value ? Evaluate(*value, frame) : DefaultOf(position));
    TM_TRY(frame.Hold(values.back(), table_->columns[position].type));
  }
  Transaction::Write write{.change = Change::kUpdate};
  bool moves = false;
  for (size_t position = 0; position < table_->columns.size(); ++position) {
    const ColumnDescriptor& column = table_->columns[position];
    const auto assigned = std::ranges::find(assignments.positions, position);
    if (assigned == assignments.positions.end()) {
      AppendCell(column.id, old.cells()[position], write.cells);
      continue;
    }
    slots[position] = std::move(values[assigned - assignments.positions.begin()]);
    TM_TRY(AppendValue(position, slots[position], write.cells));
    write.families |= uint64_t{1} << column.family;
    moves |= table_->IsKey(position);
  }
  if (write.cells.size() > kRowBytesMax) return TooLarge("row", kRowBytesMax);
  if (write.families == 0) write.families = 1;  // An UPSERT of the key alone still shows in a feed.
  if (!moves) return context_.transaction->Put(*table_, old.row(), std::move(write));

  TM_ASSIGN(std::string key, KeyOf(slots));
  TM_TRY(moved_memory_.Add(sizeof moved_[0] + key.size() + write.cells.size()));
  moved_.emplace_back(std::move(key), std::move(write.cells));
  return Delete(old);
}

Status TableWriter::Delete(const TableReader& old) {
  return context_.transaction->Put(
      *table_, old.row(), {.cells = KeyCells(*table_, old.cells()), .change = Change::kDelete});
}

Status TableWriter::Finish() {
  for (auto& [key, cells] : std::exchange(moved_, {})) {
    if (context_.stop.stop_requested()) return Stopped();
    TM_TRY(RefuseIfPresent(key));
    TM_TRY(Add(key, std::move(cells)));
  }
  return moved_memory_.Set(0);
}

}  // namespace tidemark::store
