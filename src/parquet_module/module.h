#pragma once

#include <arrow/memory_pool.h>
#include <parquet/metadata.h>

#include "columnar/parquet_module.h"
#include "columnar/record.h"

// What the module's files share.
namespace tidemark::columnar {

std::unique_ptr<ParquetModule::Writer> MakeWriter(
    const Fields& fields, Codec codec, const std::map<std::string, std::string>& metadata,
    std::function<void(std::string_view)> write);
std::unique_ptr<ParquetModule::Reader> MakeReader(uint64_t size, ReadBytes read);

std::vector<FieldStatistics> StatisticsOf(const parquet::FileMetaData& file);

// Reads a decimal that is stored as bytes, in big-endian two's complement.
inline Int128 DecimalOf(std::string_view bytes) {
  __extension__ unsigned __int128 number = 0;
  if (!bytes.empty() && static_cast<int8_t>(bytes.front()) < 0) number = ~number;
  for (const char byte : bytes) number = number << 8 | static_cast<uint8_t>(byte);
  return static_cast<Int128>(number);
}

}  // namespace tidemark::columnar
