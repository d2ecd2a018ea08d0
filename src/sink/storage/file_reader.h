#pragma once

#include <functional>
#include <string_view>

#include "base/error.h"
#include "columnar/parquet.h"

namespace tidemark {

// Returns a file's next bytes, which are valid until the next call. They are empty at the file's
// end.
using ReadChunk = std::function<Result<std::string_view>()>;
using OnValue = std::function<Status(std::string_view json)>;

// Passes each record of a data file to `on_value`. The extension of `name` gives the format and the
// compression. Damage is an error of the kind kUnfitRow.
Status ReadRecords(std::string_view name, const ReadChunk& read, const OnValue& on_value);
// The same for a feed's Parquet file, whose rows are passed on as messages.
Status ReadParquetRecords(uint64_t size, columnar::ParquetReader::ReadRange read,
                          const OnValue& on_value);

}  // namespace tidemark
