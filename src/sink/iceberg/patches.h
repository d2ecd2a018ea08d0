#pragma once

#include "row/batch.h"
#include "sink/iceberg/table_copy.h"
#include "sink/sink.h"

namespace tidemark::iceberg {

// Holds updates that leave out a large value, until their old rows can be read. Those are read
// together, in the order of the files. Call Add for each update, then Schedule for each key, then
// Finish. For one thread. The constructor's arguments must outlive it.
class Patches {
 public:
  // Stages a row, whose record has the values of the layout's fields.
  using Write = std::function<Status(uint16_t table, std::string_view record)>;

  Patches(const Warehouse& warehouse, const SinkContext& context)
      : warehouse_(warehouse),
        context_(context),
        rows_(warehouse.spill),
        order_(warehouse.sorting, {}) {}

  // Returns the number for a KeyChange. `moved_from` is the old row of an update of the key.
  Result<uint64_t> Add(std::string_view packed_row, Location moved_from);
  Status Schedule(uint16_t table, const LiveRows::Unfinished& key);
  // The files of the old rows must be finished. `copies` are by their numbers.
  Status Finish(std::span<TableCopy* const> copies, const Write& write);

  size_t size_bytes() const { return rows_.size(); }

 private:
  Result<std::string_view> ReadOldRow(TableCopy& copy, Location location);
  // Sets `record_` to the new row. Returns false if the update is set aside.
  Result<bool> Merge(TableCopy& copy, Location old_row, std::span<const uint64_t> patches);

  const Warehouse& warehouse_;
  const SinkContext& context_;
  Spool rows_;
  Spool::Reader reader_{rows_};
  Sorter order_;
  std::optional<columnar::ParquetReader> file_;
  Location last_read_;
  std::string old_record_;
  RowReader unpacker_;
  Bytes record_;
};

}  // namespace tidemark::iceberg
