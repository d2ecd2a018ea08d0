#include "sink/kafka/partitions.h"

namespace tidemark::kafka {

Partitioner::Partitioner(std::string_view name) : spreads_keyless_(name.ends_with("random")) {
  if (name.starts_with("fnv1a")) hash_ = rd_kafka_msg_partitioner_fnv1a;
  if (name.starts_with("murmur2")) hash_ = rd_kafka_msg_partitioner_murmur2;
  if (name.starts_with("consistent")) hash_ = rd_kafka_msg_partitioner_consistent;
}

int Partitioner::For(std::string_view key, int partitions) {
  if (partitions == 1) return 0;
  if (hash_ == nullptr || (key.empty() && spreads_keyless_))
    return static_cast<int>(turn_++ % partitions);
  return hash_(nullptr, key.data(), key.size(), partitions, nullptr, nullptr);
}

}  // namespace tidemark::kafka
