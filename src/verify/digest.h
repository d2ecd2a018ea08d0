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

  uint32_t name = 0;  // See Names.
  State state = State::kNull;
  uint64_t hash = 0;

  static Field Of(uint32_t name, std::optional<std::string_view> value);
  bool operator==(const Field&) const = default;
};

using Digest = std::vector<Field>;

// Numbers the names of topics, or of columns, from zero.
class Names {
 public:
  uint32_t NumberOf(std::string_view name);
  const std::string& operator[](uint32_t number) const { return *names_[number]; }

 private:
  std::map<std::string, uint32_t, std::less<>> numbers_;
  std::vector<const std::string*> names_;
};

// Starts a record for a Sorter, so that those of one key come together.
std::string StartRecord(uint32_t topic, std::string_view key);
void AppendDigest(const Digest& digest, std::string& record);

struct RecordStart {
  uint32_t topic = 0;
  std::string key;
};

RecordStart TakeStart(WireReader& record);
// Takes all the rest.
Digest TakeDigest(WireReader& record);

struct Leniency {
  bool large_values = false;  // They may differ.
  bool other_shape = false;   // Columns that only one of the two has do not count.
};

// The name of a column in which the two differ. Where they have other columns, as after a rename or
// an added null column, it is enough that they have the same values.
std::optional<uint32_t> FindDifference(const Digest& left, const Digest& right, Leniency leniency);

}  // namespace tidemark::verify
