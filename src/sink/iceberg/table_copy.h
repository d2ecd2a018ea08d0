#pragma once

#include "sink/iceberg/data_writer.h"
#include "sink/iceberg/live_rows.h"
#include "sink/iceberg/row_encoder.h"

namespace tidemark::iceberg {

// One source table's copy: its Iceberg table, and the stage of changes that the table does not show
// yet. For one thread. The index must outlive it.
class TableCopy {
 public:
  TableCopy(std::unique_ptr<Table> table, TableState state, KeyIndex& index);
  TableCopy(const TableCopy&) = delete;

  // Makes the rows of `version` the ones to come. If the layout does not fit that version, no file
  // of the stage may be open.
  Status Bind(const TableVersion& version);
  // Only after Bind, and while the version lasts.
  Status BeginRows(const TableVersion& version);
  bool is_ready_for(const TableVersion* version) const {
    return encoder_ && &encoder_->version() == version && rows_.is_open();
  }
  RowEncoder& encoder() { return *encoder_; }

  // To stage a row, append its values to the result of BeginRow, and call EndRow.
  Result<Bytes*> BeginRow() {
    if (data_ == nullptr) TM_TRY(OpenDataFile());
    return &data_->records();
  }
  Result<Location> EndRow();
  Status StageRemoval(std::string_view key);
  // Makes the stage's files durable.
  Status CloseFiles();
  // Discards the stage, and has the next snapshot remove the rows that the table has.
  Status StartOver();

  size_t memory_bytes() const;
  Status FreeMemory();

  // Writes the snapshot that shows the stage, as the warehouse's commit. Returns nothing if the
  // table has that commit already.
  Result<std::optional<Change>> Prepare(Timestamp resolved, bool is_tagged);
  // Returns whether the table, as it was last loaded, has the warehouse's commit. If it has, the
  // stage is empty afterwards.
  Result<bool> Confirm(Timestamp resolved);
  // The summary of a snapshot with this writer's `commit`.
  Properties SummaryOf(uint64_t commit, Timestamp resolved) const;

  Table& table() { return *table_; }
  TableState& state() { return state_; }
  LiveRows& rows() { return rows_; }

 private:
  Status Check(const History& history) const;
  Status OpenDataFile();
  Status CloseDataFile();
  Result<std::optional<int>> ProvideSchema();
  Status WriteNewDeletes();
  void AddClaim(const Snapshot& snapshot, Change& change) const;

  const std::unique_ptr<Table> table_;
  Warehouse& warehouse_ = table_->warehouse();
  TableState state_;
  LiveRows rows_;
  std::optional<RowEncoder> encoder_;
  std::unique_ptr<DataWriter> data_;
  uint32_t data_number_ = 0;
  std::unique_ptr<DataWriter> removals_;
  int64_t staged_rows_ = 0;
  // What Prepare has made. A commit that is tried again needs no other deletes.
  std::optional<std::vector<Entry>> new_deletes_;
  int64_t prepared_id_ = 0;
};

}  // namespace tidemark::iceberg
