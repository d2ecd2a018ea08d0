#include "verify/copy.h"

#include <algorithm>

#include "pg/money.h"

namespace tidemark::verify {
namespace {

class DatabaseCopy final : public Copy {
 public:
  explicit DatabaseCopy(std::unique_ptr<TableReadback> copy)
      : Copy("the mirror"), copy_(std::move(copy)) {}

  Result<Timestamp> ReadResolved(const TableVersion& table) override {
    return copy_->ReadResolved(table);
  }

  Status ReadRows(const TableVersion& table, const OnCells& on_row) override {
    TM_ASSIGN(const OnCells convert, Converting(copy_->connection(), table, on_row));
    return ReadTable(copy_->connection(), table, false, convert);
  }

  // Each database prints money in its own way.
  Result<OnCells> Converting(pg::Connection& source, const TableVersion& table,
                             const OnCells& on_row) override {
    if (std::ranges::none_of(table.columns, pg::HoldsMoney, &Column::type)) return on_row;
    TM_ASSIGN(const auto currency, source.MoneySample().map(pg::Currency::Of));
    return [&table, on_row, currency](std::span<const Cell> printed) {
      std::vector<std::string> amounts(table.columns.size());
      std::vector<Cell> cells(printed.begin(), printed.end());
      for (size_t place = 0; place < amounts.size(); ++place) {
        const Type& type = table.columns[place].type;
        if (cells[place].is_null() || !pg::HoldsMoney(type)) continue;
        cells[place].text = amounts[place] =
            pg::WithPlainAmounts(cells[place].text, type, currency, '.');
      }
      return on_row(cells);
    };
  }

 private:
  const std::unique_ptr<TableReadback> copy_;
};

class SnapshotCopy final : public Copy {
 public:
  SnapshotCopy(std::unique_ptr<SnapshotReadback> copy, size_t shards)
      : Copy("the copy"), copy_(std::move(copy)), shards_(static_cast<uint32_t>(shards)) {}

  Result<Timestamp> ReadResolved(const TableVersion& table) override {
    return copy_->ReadResolved(table, shards_);
  }

  Status ReadRows(const TableVersion& table, const OnCells& on_row) override {
    return copy_->ReadRows(table, on_row);
  }

  Result<OnCells> Converting(pg::Connection& /*source*/, const TableVersion& table,
                             const OnCells& on_row) override {
    return [this, &table, on_row](std::span<const Cell> cells) {
      return copy_->AsStored(table, cells, on_row);
    };
  }

 private:
  const std::unique_ptr<SnapshotReadback> copy_;
  const uint32_t shards_;
};

}  // namespace

Result<std::unique_ptr<Copy>> OpenCopy(const Subject& subject) {
  const SinkChoice& sink = subject.spec.sink;
  if (sink.kind.read_tables != nullptr) {
    TM_ASSIGN(auto copy, sink.ReadTables(subject.stop));
    return std::make_unique<DatabaseCopy>(std::move(copy));
  }
  TM_ASSIGN(auto copy, sink.kind.read_snapshots(sink.uri, subject.request.space, subject.stop));
  return std::make_unique<SnapshotCopy>(std::move(copy), subject.sources.size());
}

}  // namespace tidemark::verify
