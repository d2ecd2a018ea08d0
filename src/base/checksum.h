#pragma once

#include <cstdint>
#include <string_view>

namespace tidemark {

// The CRC-32 of gzip, continued from `start`.
uint32_t Crc32(std::string_view bytes, uint32_t start = 0);

}  // namespace tidemark
