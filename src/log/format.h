#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "base/timestamp.h"
#include "base/wire.h"

// The change log is a sequence of records, in blocks. Records form transactions, and notes may
// stand anywhere among them. An offset counts the bytes of all records before it, uncompressed.
namespace tidemark::changelog {

// Where a transaction ends in its source's history. Positions and times never go back.
struct Mark {
  uint64_t position = 0;
  Timestamp time;
  int64_t check = 0;  // Tells this transaction from another history's at the same position.

  bool operator==(const Mark&) const = default;
};

// The offset just after a transaction's end. A reader can start there.
struct Place {
  uint64_t offset = 0;
  Mark mark;
};

enum class Kind : uint8_t {
  kBegin,  // Repeated at the start of each block that the transaction goes on in.
  kData,
  kEnd,   // Holds a Mark.
  kNote,  // Holds a subject's byte, and then a value. An empty value removes the note.
};

// The table of a record that every reader gets.
inline constexpr uint32_t kEveryTable = 0;

struct Record {
  Kind kind = Kind::kData;
  uint32_t table = kEveryTable;  // For a note, the id that it has within its subject.
  std::string_view bytes;
};

// The notes that stand at some offset, by subject and id. A note stands until it is replaced or
// removed, so a reader that starts in the middle of the log is given them all.
using Notes = std::map<std::pair<char, uint32_t>, std::string>;

// A set of tables that may hold others too.
class TableFilter {
 public:
  static TableFilter All() { return TableFilter({~0ULL, ~0ULL, ~0ULL, ~0ULL}); }
  TableFilter() = default;
  explicit TableFilter(const std::array<uint64_t, 4>& words) : words_(words) {}

  void Add(uint32_t table) {
    const uint32_t bit = table == kEveryTable ? 0 : 1 + table % 251;
    words_[bit / 64] |= uint64_t{1} << (bit % 64);
  }
  bool Overlaps(const TableFilter& other) const {
    uint64_t common = 0;
    for (size_t word = 0; word < words_.size(); ++word) common |= words_[word] & other.words_[word];
    return common != 0;
  }
  const std::array<uint64_t, 4>& words() const { return words_; }

 private:
  std::array<uint64_t, 4> words_{};
};

// What a reader needs in order to find a block, or to skip it.
struct BlockHead {
  uint64_t offset = 0;
  uint64_t size = 0;
  TableFilter tables;  // Those of its data. A note counts as kEveryTable.
  bool has_notes = false;
  Place last;  // The last transaction's end in the block, or before it.

  uint64_t end() const { return offset + size; }
};

inline constexpr size_t kRecordHeadBytes = 9;
inline constexpr size_t kMarkBytes = 28;

// Writes the head of a record with `size` bytes, and returns where those go.
char* WriteRecordHead(Kind kind, uint32_t table, size_t size, char* to);
// Takes the first record off `bytes`. Returns nothing if `bytes` does not start with a sound one.
std::optional<Record> TakeRecord(std::string_view& bytes);

void WriteMark(const Mark& mark, char* to);
Mark ReadMark(WireReader& in);
inline Mark MarkOf(const Record& end) {
  WireReader in(end.bytes);
  return ReadMark(in);
}

// Applies the notes among `records` to `notes`. Returns false if a record is not sound.
bool ApplyNotes(std::string_view records, Notes& notes);
std::string RecordsOf(const Notes& notes);

}  // namespace tidemark::changelog
