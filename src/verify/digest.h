#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/wire.h"

// Rows, as an audit keeps them: a hash for each column.
namespace tidemark::verify {

struct Field {
  enum class State : uint8_t { kNull, kSmall, kLarge, kUnavailable };

  uint32_t name = 0;  // The column's number in a Names.
  State state = State::kNull;
  uint64_t hash = 0;

  static Field Of(uint32_t name, std::optional<std::string_view> value);
  bool operator==(const Field&) const = default;
};

using Digest = std::vector<Field>;

// Numbers the names of topics, or of columns, from zero. For one thread.
class Names {
 public:
  uint32_t NumberOf(std::string_view name);
  const std::string& operator[](uint32_t number) const { return *names_[number]; }

 private:
  std::map<std::string, uint32_t, std::less<>> numbers_;
  std::vector<const std::string*> names_;
};

// Starts a record for a Sorter, so that the records of one key sort together.
std::string StartRecord(uint32_t topic, std::string_view key);
void AppendDigest(const Digest& digest, std::string& record);

struct RecordStart {
  uint32_t topic = 0;
  std::string key;
};

RecordStart TakeStart(WireReader& record);
// Reads the rest of `record` as a digest.
Digest TakeDigest(WireReader& record);

struct Leniency {
  bool large_values = false;  // Large values may differ.
  bool other_shape = false;   // Columns that only one of the two rows has do not count.
};

// Returns the number of a column in which the two rows differ, if any. Rows with different columns,
// as after a rename or an added null column, agree if they have the same values.
std::optional<uint32_t> FindDifference(const Digest& left, const Digest& right, Leniency leniency);

}  // namespace tidemark::verify
