#pragma once

#include "base/bytes.h"
#include "sink/iceberg/table.h"

namespace tidemark::iceberg {

// Writes one Parquet file of a table. It keeps its records in memory until there are enough to
// write, so a quiet table needs no descriptor. For one thread. The table must outlive it.
class DataWriter {
 public:
  DataWriter(Table& table, Fields fields, std::string_view extension = ".parquet");
  DataWriter(const DataWriter&) = delete;
  ~DataWriter();

  // Append one record here, and then call Added.
  Bytes& records() { return records_; }
  Status Added() {
    ++entry_.rows;
    ++count_;
    return records_.size() >= kRunBytes && may_write_out() ? WriteOut() : Status();
  }

  // Whether the file has the size that a table's files should have.
  bool is_full() const { return is_full_; }
  size_t memory_bytes() const { return records_.capacity() + buffered_bytes_; }
  // False if the file has no descriptor, and too many others do.
  bool may_write_out() const {
    return writer_ != nullptr || table_.warehouse().open_files < kOpenFilesMax;
  }
  // Frees the memory, at the cost of a small row group.
  Status Shrink();
  // The file is durable afterwards.
  Result<Entry> Finish();

  const Entry& entry() const { return entry_; }

  // How full a data file is. A file of many rows is full however well they compress, since each of
  // its deletes and compactions costs by the row.
  static double Fullness(const Entry& file, const Config& config);

 private:
  static constexpr size_t kRunBytes = 128 * kKiB;
  static constexpr size_t kOpenFilesMax = 16;

  Status WriteOut();

  Table& table_;
  const Fields fields_;
  Entry entry_;
  Bytes records_;
  size_t count_ = 0;  // How many records are in `records_`.
  size_t buffered_bytes_ = 0;
  bool is_full_ = false;
  std::unique_ptr<Files::Output> output_;
  std::unique_ptr<columnar::ParquetWriter> writer_;
};

}  // namespace tidemark::iceberg
