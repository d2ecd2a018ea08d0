#pragma once

#include <cstdint>
#include <string_view>

#include "base/spool.h"
#include "row/batch.h"

namespace tidemark {

// Reads the packed row that starts at `offset` in a spool. It is valid until the next read.
inline Result<std::string_view> ReadSpooledRow(Spool::Reader& reader, uint64_t offset) {
  TM_ASSIGN(const std::string_view start, reader.Read(offset, kPackedSizeBytes));
  return reader.Read(offset, PackedSizeOf(start));
}

}  // namespace tidemark
