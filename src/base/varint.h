#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

// Avro's integers and strings.
namespace tidemark {

inline void AppendZigZag(int64_t value, Bytes& out) {
  uint64_t rest = (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
  char* to = out.Room(10);
  size_t size = 0;
  for (; rest >= 0x80; rest >>= 7) to[size++] = static_cast<char>(rest | 0x80);
  to[size++] = static_cast<char>(rest);
  out.Advance(size);
}

inline void AppendSized(std::string_view bytes, Bytes& out) {
  AppendZigZag(static_cast<int64_t>(bytes.size()), out);
  out.Append(bytes);
}

}  // namespace tidemark
