#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/units.h"
#include "sink/kafka/client.h"

namespace tidemark::kafka {

// Chooses a key's partition with the function that librdkafka's property `partitioner` names.
class Partitioner {
 public:
  explicit Partitioner(std::string_view name);

  int For(std::string_view key, int partitions);

 private:
  decltype(&rd_kafka_msg_partitioner_fnv1a) hash_ = nullptr;  // Null spreads the keys evenly.
  bool spreads_keyless_;
  uint64_t turn_ = 0;
};

// Tracks which of a topic's partitions have a broker that knows this producer.
//
// A broker takes any sequence number from a producer that it does not know (KAFKA-15591). While a
// partition is created or changes its leader, the broker may refuse the first batch and take the
// second, and librdkafka then reports both as delivered. So the first message for a partition has
// to arrive before the second is sent.
class FirstWrites {
 public:
  struct Moment {
    Instant now;
    uint64_t drains = 0;  // How often the producer has waited for all its messages.
  };

  bool IsNext(int partition, Moment at) const {
    return partition >= std::ssize(partitions_) || at.now >= partitions_[partition].known_until;
  }
  bool IsUnderWay(int partition, Moment at) const {
    return !IsNext(partition, at) && partitions_[partition].drains == at.drains;
  }
  void NoteWrite(int partition, Moment at) {
    if (partition >= std::ssize(partitions_)) partitions_.resize(partition + 1);
    if (IsNext(partition, at)) partitions_[partition].drains = at.drains;
    partitions_[partition].known_until = at.now + kRememberedFor;
  }

 private:
  // A broker forgets a producer that is idle for a day, or whose records have all expired.
  static constexpr Duration kRememberedFor = std::chrono::minutes(5);

  struct Partition {
    Instant known_until;
    uint64_t drains = 0;  // At the first write.
  };
  std::vector<Partition> partitions_;
};

}  // namespace tidemark::kafka
