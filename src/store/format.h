#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/span.h"
#include "base/wire.h"
#include "row/row.h"

// How rows lie in RocksDB. There is one pair for each version of each column family of a row:
//
//   key    storage id (4 bytes), primary key, family (1), inverted timestamp (12)
//          \------- row key ---------------/
//          \------- family key -------------------------/
//   value  Change (1), then for each cell: column id, length + 1 or 0 for null, text
//
// No row key starts another, so a family's versions lie together, newest first. The first family
// holds the key's cells, even in a delete, and says whether the row exists.
namespace tidemark::store {

inline constexpr size_t kFamiliesMax = 64;
inline constexpr size_t kTimestampBytes = 12;

enum class Change : uint8_t { kInsert = 1, kUpdate, kDelete };

// The timestamps in (after, through].
struct Window {
  Timestamp after;
  Timestamp through;
};

// A view of one key-value pair: one version of one column family of a row.
struct Version {
  std::string_view row;
  uint8_t family = 0;
  Timestamp timestamp;
  std::string_view value;

  static Version Of(std::string_view family_key, Timestamp timestamp, std::string_view value) {
    return {family_key.substr(0, family_key.size() - 1), static_cast<uint8_t>(family_key.back()),
            timestamp, value};
  }
  std::string_view family_key() const { return {row.data(), row.size() + 1}; }
  Change change() const { return static_cast<Change>(value.front()); }
  std::string_view cells() const { return value.substr(1); }
};

void AppendTimestamp(Timestamp timestamp, std::string& key);
// Reads the timestamp at the end of `key`.
Timestamp TimestampOf(std::string_view key);

std::string StoragePrefix(uint32_t storage_id);
inline uint32_t StorageOf(std::string_view key) { return WireReader(key).Read<uint32_t>(); }
// A key after every key that starts with `prefix`. The prefix must end where a key's column ends.
inline std::string PrefixEnd(std::string_view prefix) { return std::string(prefix) + '\xFF'; }
inline Span PrefixSpan(std::string_view prefix) { return {std::string(prefix), PrefixEnd(prefix)}; }

void AppendVarint(size_t number, std::string& out);

inline size_t TakeVarint(std::string_view& bytes) {
  size_t number = 0;
  for (int shift = 0; !bytes.empty() && shift < 64; shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    number |= size_t{byte & 0x7FU} << shift;
    if (byte < 0x80) break;
  }
  return number;
}

void AppendCell(uint32_t column_id, Cell cell, std::string& out);

// Calls `visit(column_id, cell)` for each of the cells.
template <typename Visit>
void ForEachCell(std::string_view cells, Visit visit) {
  while (!cells.empty()) {
    const size_t id = TakeVarint(cells);
    const size_t mark = TakeVarint(cells);
    const Cell cell = mark == 0 ? Cell{} : Cell::Text(cells.substr(0, mark - 1));
    cells.remove_prefix(cell.text.size());
    visit(id, cell);
  }
}

// Holds the key-value pairs that one transaction writes, in key order, without their timestamp.
class Pairs {
 public:
  void Append(std::string_view row, size_t family, Change change, std::string_view cells);
  size_t size_bytes() const { return bytes_.size(); }
  void Reserve(size_t bytes) { bytes_.reserve(bytes); }

 private:
  friend class PairReader;
  std::string bytes_;
};

// Reads Pairs back as versions at `timestamp`. The pairs must outlive the reader and its versions.
class PairReader {
 public:
  PairReader(const Pairs& pairs, Timestamp timestamp)
      : rest_(pairs.bytes_), timestamp_(timestamp) {}

  std::optional<Version> Next() {
    if (rest_.empty()) return std::nullopt;
    const size_t key_size = TakeVarint(rest_);
    const size_t value_size = TakeVarint(rest_);
    const std::string_view pair = rest_.substr(0, key_size + value_size);
    rest_.remove_prefix(pair.size());
    return Version::Of(pair.substr(0, key_size), timestamp_, pair.substr(key_size));
  }

 private:
  std::string_view rest_;
  Timestamp timestamp_;
};

// The first byte of each key in the metadata, which has a RocksDB column family of its own.
namespace meta {
inline constexpr std::string_view kClockCeiling = "c";
inline constexpr std::string_view kDescriptor = "d";  // Followed by the table's id and version.
inline constexpr std::string_view kGcThreshold = "g";
inline constexpr std::string_view kLastId = "i";
inline constexpr std::string_view kProtection = "p";  // Followed by the feed's name.
inline constexpr std::string_view kRange = "r";       // Followed by the range's first key.
inline constexpr std::string_view kSequence = "s";    // Followed by the sequence's id.

inline std::string Key(std::string_view kind, std::string_view rest) {
  return std::string(kind).append(rest);
}
}  // namespace meta

}  // namespace tidemark::store
