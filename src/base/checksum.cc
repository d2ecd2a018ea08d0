#include "base/checksum.h"

#include <libdeflate.h>

namespace tidemark {

// This uses libdeflate because zlib's CRC lacks carry-less multiplication, and costs an eighth of a
// bulk catch-up's CPU time.
uint32_t Crc32(std::string_view bytes, uint32_t start) {
  return bytes.empty() ? start : libdeflate_crc32(start, bytes.data(), bytes.size());
}

}  // namespace tidemark
