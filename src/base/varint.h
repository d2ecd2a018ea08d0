#pragma once

#include <cstdint>
#include <string_view>

#include "base/bytes.h"

// Avro's integers and strings.
namespace tidemark {

inline constexpr size_t kZigZagBytesMax = 10;

// Writes `value` as a zigzag varint, and returns the number of bytes written.
inline size_t WriteZigZag(int64_t value, char* to) {
  uint64_t rest = (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
  size_t size = 0;
  for (; rest >= 0x80; rest >>= 7) to[size++] = static_cast<char>(rest | 0x80);
  to[size] = static_cast<char>(rest);
  return size + 1;
}

inline void AppendZigZag(int64_t value, Bytes& out) {
  out.Advance(WriteZigZag(value, out.Room(kZigZagBytesMax)));
}

inline void AppendSized(std::string_view bytes, Bytes& out) {
  char* to = out.Room(kZigZagBytesMax + bytes.size());
  const size_t prefix = WriteZigZag(static_cast<int64_t>(bytes.size()), to);
  out.Advance(prefix + bytes.size());
  if (!bytes.empty()) std::memcpy(to + prefix, bytes.data(), bytes.size());
}

}  // namespace tidemark
