#pragma once

#include "base/error.h"
#include "columnar/parquet_module.h"

// Writes records to Parquet files, and reads them back.
namespace tidemark::columnar {

// Loads the Parquet module, if that has not been done. For any number of threads.
Status LoadParquet();

// Writes one file. After an error the file is useless. For one thread.
class ParquetWriter {
 public:
  using Write = std::function<Status(std::string_view bytes)>;
  struct Options {
    Codec codec = Codec::kZstd;
    size_t row_group_bytes = 0;  // A row group ends once it takes this much memory.
    std::map<std::string, std::string> metadata;
  };

  static Result<std::unique_ptr<ParquetWriter>> Open(const Fields& fields, const Options& options,
                                                     Write write);

  // The first records decide which columns get a dictionary.
  Status Add(std::string_view records, size_t count);
  // The memory that EndRowGroup would free.
  size_t buffered_bytes() const { return writer_->buffered_bytes(); }
  Status EndRowGroup();
  Result<std::vector<FieldStatistics>> Finish();

 private:
  size_t row_group_bytes_ = 0;
  std::unique_ptr<ParquetModule::Writer> writer_;
};

// Reads one file, whoever has written it. Damage is an error of the kind kUnfitRow. For one thread.
class ParquetReader {
 public:
  using ReadRange = std::function<Result<std::string>(uint64_t offset, size_t size)>;

  static Result<ParquetReader> Open(uint64_t size, ReadRange read);

  int64_t rows() const { return reader_->rows(); }
  std::optional<std::string> FindMetadata(const std::string& name) const {
    return reader_->FindMetadata(name);
  }
  Result<std::vector<FieldStatistics>> Statistics() const;

  // Chooses the fields of the records that Read returns. A field is found by its id, or by its name
  // if the id is zero, and is null if the file lacks it.
  Status Select(const Fields& fields);
  // The record is valid until the next call. Each `row` has to be higher than the one before.
  Result<std::string_view> Read(int64_t row);

 private:
  std::unique_ptr<ParquetModule::Reader> reader_;
  std::string record_;
};

}  // namespace tidemark::columnar
