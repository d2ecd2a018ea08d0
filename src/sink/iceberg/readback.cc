#include <fmt/core.h>

#include <algorithm>

#include "columnar/schema.h"
#include "columnar/value_text.h"
#include "columnar/value_writer.h"
#include "sink/iceberg/deletes.h"
#include "sink/iceberg/iceberg_sink.h"
#include "sink/iceberg/journal.h"
#include "sink/iceberg/layout.h"

namespace tidemark {
namespace iceberg {
namespace {

// Reads a table as any engine would: by the current schema's names, and from its files and deletes.
class IcebergReadback final : public SnapshotReadback {
 public:
  explicit IcebergReadback(std::unique_ptr<Warehouse> warehouse)
      : warehouse_(std::move(warehouse)) {}

  Result<Timestamp> ReadResolved(const TableVersion& version, uint32_t shards) override {
    const Config& config = warehouse_->config;
    Table table(*warehouse_, config.NameOf(version.path));
    TM_TRY(LoadExisting(table));
    const std::string feed = table.metadata().Property(kFeedProperty);
    Timestamp lowest{INT64_MAX};
    for (uint32_t shard = 0; shard < shards; ++shard) {
      Table journal(*warehouse_,
                    Journal::NameOf(config, shard == 0 ? feed : fmt::format("{}_{}", feed, shard)));
      TM_TRY(journal.Load());
      lowest = std::min(
          lowest,
          Timestamp::Parse(journal.metadata().Property(kResolvedProperty)).value_or(Timestamp()));
    }
    return lowest;
  }

  Status ReadRows(const TableVersion& version, const Visit& visit) override {
    Table table(*warehouse_, warehouse_->config.NameOf(version.path));
    TM_TRY(LoadExisting(table));
    TM_ASSIGN(const Fields fields, FieldsFor(version, table.metadata().schema));
    TM_ASSIGN(const Contents* contents, table.ReadContents());
    std::vector<const Entry*> files;
    std::map<std::string_view, Positions> dead;
    ForEachFile(*contents, [&](const Entry& file) {
      files.push_back(&file);
      if (file.is_data()) dead[file.path];
    });
    for (const Entry* file : files) {
      if (file->is_data()) continue;
      TM_TRY(ReadDeletes(table, *file, [&](std::string_view path) {
        return dead.contains(path) ? &dead.at(path) : nullptr;
      }));
    }
    for (const Entry* file : files) {
      if (file->is_data()) TM_TRY(ReadFile(table, *file, fields, dead.at(file->path), visit));
    }
    return {};
  }

  Status AsStored(const TableVersion& version, std::span<const Cell> cells,
                  const Visit& visit) override {
    if (std::exchange(converted_, &version) != &version) {
      columns_ = ColumnsOf(version);
      writers_.clear();
      for (size_t place = 0; place < columns_.size(); ++place)
        writers_.emplace_back(version.columns[place], columns_[place], version.topic);
    }
    cells_.assign(cells.begin(), cells.end());
    texts_.resize(columns_.size());
    for (size_t place = 0; place < columns_.size(); ++place) {
      value_.Clear();
      // A value that has no form stays as it is, and so differs from any that the table has.
      if (writers_[place].Append(cells[place], value_))
        SetCell(place, columns_[place], value_.view());
    }
    return visit(cells_);
  }

 private:
  static Status LoadExisting(Table& table) {
    TM_ASSIGN(const auto history, table.Load());
    if (history) return {};
    return Error{"there is no Iceberg table " + table.name().ToString(),
                 "give the statement of a feed that has run"};
  }

  // A field that is wider than its column is read with the column's type.
  static Result<Fields> FieldsFor(const TableVersion& version, const Fields& schema) {
    Fields fields = ColumnsOf(version);
    for (Field& column : fields) {
      const auto field = std::ranges::find(schema, column.name, &Field::name);
      if (field == schema.end() || !(IsAsWide(*field, column) || IsAsWide(column, *field))) {
        return Error{fmt::format("it has no column {} of the source's type", column.name),
                     "wait for the feed's next snapshot, if the column has just changed"};
      }
      column.id = field->id;
      column.children = field->children;
    }
    return fields;
  }

  void SetCell(size_t place, const Field& field, std::string_view value) {
    cells_[place] =
        columnar::IsNull(value) ? Cell() : Cell::Text(texts_[place] = ValueAsText(field, value));
  }

  Status ReadFile(Table& table, const Entry& file, const Fields& fields, const Positions& dead,
                  const Visit& visit) {
    TM_ASSIGN(auto reader, table.OpenFile(file, fields));
    cells_.resize(fields.size());
    texts_.resize(fields.size());
    for (uint32_t row = 0; row < file.rows; ++row) {
      if (dead.contains(row)) continue;
      const auto record = reader.Read(row);
      if (!record) return Table::Unreadable(file.path, record.error());
      const char* at = record->data();
      for (size_t place = 0; place < fields.size(); ++place)
        SetCell(place, fields[place], TakeValue(fields[place], at));
      TM_TRY(visit(cells_));
    }
    return {};
  }

  const std::unique_ptr<Warehouse> warehouse_;
  const TableVersion* converted_ = nullptr;
  Fields columns_;
  std::vector<columnar::ValueWriter> writers_;
  Bytes value_;
  std::vector<std::string> texts_;
  std::vector<Cell> cells_;
};

}  // namespace
}  // namespace iceberg

Result<std::unique_ptr<SnapshotReadback>> ReadBackIceberg(const Uri& uri, const SpillSpace& space,
                                                          const std::stop_token& stop) {
  TM_ASSIGN(auto warehouse, iceberg::Warehouse::Open(uri, space, true, stop));
  return std::make_unique<iceberg::IcebergReadback>(std::move(warehouse));
}

}  // namespace tidemark
