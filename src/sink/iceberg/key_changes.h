#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/sorter.h"

namespace tidemark::iceberg {

// Where a row is: a data file, by the index's number for it, and a position there.
struct Location {
  uint32_t file = 0;  // Zero is no file.
  uint32_t row = 0;

  uint64_t Packed() const { return uint64_t{file} << 32 | row; }
  static Location Unpack(uint64_t packed) {
    return {static_cast<uint32_t>(packed >> 32), static_cast<uint32_t>(packed)};
  }
};

struct KeyChange {
  enum class Kind : uint8_t {
    kFound,  // A published file has a row with the key, at the Location in `value`.
    kRemoved,
    kWritten,  // As kFound, but the row is new, and replaces any other that has the key.
    kPatched,  // The key's row gets some new values. `value` says where those wait.
    kMoved,    // As kPatched, but the other values are those of a row with another key.
  };

  Kind kind = Kind::kFound;
  uint64_t value = 0;
};

// Gathers changes, and returns them by key. The index is faster for sorted keys than for
// one key at a time. Call Add for each change, then Next until the end. For one thread.
class KeyChanges {
 public:
  // The changes of one key, by their order.
  struct Group {
    uint16_t table = 0;
    std::string key;
    std::vector<KeyChange> changes;
  };

  // `stop` is read as the changes are returned, and must outlive this object.
  KeyChanges(const SpillSpace& space, const std::stop_token& stop)
      : sorter_(space, {}), stop_(stop) {}

  // `table` is any number that tells the table from the others here. `order` has at most 40 bits.
  Status Add(uint16_t table, std::string_view key, uint64_t order, KeyChange change);
  // Returns null at the end. The group is valid until the next call.
  Result<const Group*> Next();

  size_t size_bytes() const { return size_bytes_; }

 private:
  Sorter sorter_;
  const std::stop_token& stop_;
  size_t size_bytes_ = 0;
  Bytes record_;
  bool is_sorted_ = false;
  std::optional<std::string_view> next_;
  Group group_;
};

}  // namespace tidemark::iceberg
