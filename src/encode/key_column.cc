// The option key_column, which replaces a message's key and leaves its value as it is.

#include <fmt/core.h>

#include <map>

#include "encode/formats.h"
#include "row/matching_column.h"

namespace tidemark {
namespace {

class KeyColumnEncoder final : public Encoder {
 public:
  KeyColumnEncoder(std::unique_ptr<Encoder> values, std::unique_ptr<Encoder> keys,
                   std::string column)
      : column_(std::move(column)), values_(std::move(values)), keys_(std::move(keys)) {}

  Status Encode(const Row& row, MessageBatch& batch) override {
    auto rekeyed = tables_.find(row.table);
    if (rekeyed == tables_.end()) {
      TM_ASSIGN(TableVersion table, WithKeyColumn(*row.table, column_));
      rekeyed = tables_.emplace(row.table, std::move(table)).first;
    }
    const size_t position = rekeyed->second.key.front();
    cells_.assign(row.cells.size(), Cell{});
    cells_[position] = row.cells[position];
    if (row.operation == Operation::kDelete && row.before_table != nullptr) {
      if (const auto old = FindMatchingColumn(*row.table, position, *row.before_table))
        cells_[position] = row.before[*old];
    }
    made_.bytes.Clear();
    made_.messages.clear();
    TM_TRY(keys_->Encode({Operation::kDelete, row.timestamp, &rekeyed->second, cells_}, made_));
    TM_TRY(values_->Encode(row, made_));

    Message message = made_.messages.back();
    message.offset = batch.bytes.size();
    message.key_size = made_.messages.front().key_size;
    batch.bytes.Append(made_.Key(made_.messages.front()));
    batch.bytes.Append(made_.Value(made_.messages.back()));
    batch.messages.push_back(message);
    return {};
  }

  Status EncodeNotice(const Row& notice, MessageBatch& batch) override {
    return values_->EncodeNotice(notice, batch);
  }
  Result<std::string> EncodeResolved(Timestamp resolved, std::string_view topic) override {
    return values_->EncodeResolved(resolved, topic);
  }

 private:
  const std::string column_;
  // Declared before `keys_`, whose plans refer to these versions.
  std::map<const TableVersion*, TableVersion> tables_;
  const std::unique_ptr<Encoder> values_;
  const std::unique_ptr<Encoder> keys_;
  std::vector<Cell> cells_;
  MessageBatch made_;
};

}  // namespace

Result<TableVersion> WithKeyColumn(TableVersion table, const std::string& column) {
  const auto position = table.FindColumn(column);
  if (!position) {
    return Error{fmt::format("{} sends no column {}, which key_column names", table.topic, column),
                 "name a column that each of the feed's tables has"};
  }
  table.key = {*position};
  return table;
}

std::unique_ptr<Encoder> WithKeysOf(std::unique_ptr<Encoder> values, std::unique_ptr<Encoder> keys,
                                    std::string column) {
  return std::make_unique<KeyColumnEncoder>(std::move(values), std::move(keys), std::move(column));
}

}  // namespace tidemark
