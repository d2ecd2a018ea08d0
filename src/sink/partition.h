#pragma once

#include <cstdint>
#include <cstdlib>
#include <string_view>

namespace tidemark {

// Chooses a partition as Kafka's fnv-1a partitioner does, which reads the hash as signed.
inline int PartitionOf(std::string_view key, int partitions) {
  uint32_t hash = 0x811c9dc5;
  for (const char c : key) hash = (hash ^ static_cast<uint8_t>(c)) * 0x01000193;
  return std::abs(static_cast<int32_t>(hash) % partitions);
}

}  // namespace tidemark
