#pragma once

#include "sink/iceberg/state.h"
#include "sink/iceberg/table.h"

namespace tidemark::iceberg {

// A feed's commits, in an Iceberg table of its own that has the last one as its only row. A commit
// there is the feed's atomic step. It holds the checkpoint and each table's stage, so the tables
// can be brought up to it after any crash. For one thread. The warehouse must outlive it.
class Journal {
 public:
  struct Record {
    uint64_t commit = 0;
    std::string checkpoint;
    Timestamp resolved;
    Timestamp newest;        // That of the newest row that the feed has applied.
    bool publishes = false;  // The stages are the state at `resolved`, and go to the tables.
    std::vector<TableState> tables;
  };

  static TableName NameOf(const Config& config, const std::string& writer);

  Journal(Warehouse& warehouse, bool is_leased);

  // Returns the last record. After this call, no earlier attempt can save another.
  Result<std::optional<Record>> Recover();
  // `record` is the warehouse's commit. With `is_shown`, the tables need nothing more for it.
  Status Save(const Record& record, bool is_shown);
  // Tells readers that each table has all of its changes up to `resolved`.
  Status MarkShown(Timestamp resolved);

  const TableName& name() const { return table_.name(); }

 private:
  Result<Record> ReadRecord();
  Result<Entry> WriteRecord(const Record& record);
  Status CheckOwner() const;
  Properties Summary(uint64_t commit) const;

  Table table_;
  const bool is_leased_;
  const std::string owner_ = RandomHex(16);
  bool has_record_ = false;
  bool has_saved_ = false;
  History history_;
};

}  // namespace tidemark::iceberg
