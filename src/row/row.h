#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/timestamp.h"
#include "row/table.h"

namespace tidemark {

// A view of one value, in its PostgreSQL text form. See CheckUtf8.
struct Cell {
  enum class State : uint8_t {
    kNull,
    kText,
    kUnavailable,  // The change did not touch the value, and the source did not send it.
  };

  State state = State::kNull;
  std::string_view text;

  static Cell Text(std::string_view value) { return {State::kText, value}; }
  static Cell Unavailable() { return {State::kUnavailable, {}}; }

  bool is_null() const { return state == State::kNull; }
  bool is_unavailable() const { return state == State::kUnavailable; }
  bool operator==(const Cell&) const = default;
};

inline bool HasUnavailable(std::span<const Cell> cells) {
  return std::ranges::any_of(cells, &Cell::is_unavailable);
}

enum class Operation : uint8_t {
  kScan,
  kInsert,
  kUpdate,
  kDelete,
  // The rest are notices, which travel with the rows but are about a whole table. A notice has no
  // cells, unless it is about a single partition: then its cells are a PartitionCells.
  kTruncate,
  kDrop,
  // `table` replaces the version `before_table`, or joins the feed if `before_table` is null.
  kDefine,
};

inline bool IsNotice(Operation operation) { return operation >= Operation::kTruncate; }

// Where a change stands in PostgreSQL's log.
struct LogPlace {
  uint64_t lsn = 0;
  uint64_t last_commit_lsn = 0;  // The end of the transaction before its own.
  uint32_t xid = 0;
  // Numbers the changes of one transaction, or the scanned rows of a table without a key.
  uint32_t seq = 0;
  // The row's number among the transaction's rows, and among those of its table, counted from 1.
  // Both are zero unless the feed marks transactions.
  uint32_t order = 0;
  uint32_t table_order = 0;
  // Set if the row's partition has a topic of its own. The path lasts as long as the table's
  // versions.
  const TablePath* partition = nullptr;

  bool operator==(const LogPlace&) const = default;
};

// One version of one key: a scanned row, a change, or a notice. A Row is a view, and owns neither
// its cells nor its table versions.
struct Row {
  Operation operation = Operation::kInsert;
  Timestamp timestamp;
  const TableVersion* table = nullptr;
  std::span<const Cell> cells;  // One per column. In a delete, all but the key are null.
  // The row that this one replaces, if the feed asks for old rows and there was one.
  const TableVersion* before_table = nullptr;
  std::span<const Cell> before;
  // When a scanned version was written, if the source knows. A change was written at `timestamp`.
  Timestamp written;
  LogPlace place;
  // Only Debezium's envelopes use `other_key`. An update of a key becomes a delete and an insert,
  // and each of those has the other's key in `other_key`, in key order.
  std::span<const Cell> other_key;
  // Whether a consumer may lack the row that is changed, as while the row's table awaits its scan.
  // In a drop notice, whether the table has left before the end of a scan.
  bool awaits_scan = false;
  // Whether the row's table is about to leave, and may have been rewritten. If an exact copy lacks
  // the row then, it has it under an older key, so an update must not add it.
  bool only_replaces = false;
  bool is_followed = false;  // The row's transaction has a later change of the same key.
  bool is_in_sink = false;   // The sink's copy is known to have a row with this key.

  Timestamp written_at() const { return written.is_zero() ? timestamp : written; }
};

// The cells of a notice about one partition: its schema, its name, and its bounds as
// source/postgres/catalog/bounds.h describes them. The bounds are null if they are not known.
using PartitionCells = std::array<Cell, 3>;

// Sets `key` to the key among `cells`, as one text in which each part ends with a zero byte. No
// text form holds such a byte.
void JoinKey(const TableVersion& table, std::span<const Cell> cells, std::string& key);
// The parts of a key that JoinKey has made. They point into `key`.
std::vector<std::string_view> SplitKey(std::string_view key);

// The row's key, for an error: "[7, oslo]".
std::string KeyLabel(const Row& row);

// Refuses a row whose text is not UTF-8, with an error of the kind kUnfitRow. Only a database that
// has no encoding (SQL_ASCII) gives such text.
Status CheckUtf8(const Row& row);

// "truncate" or "drop"
inline const char* NoticeWord(const Row& notice) {
  return notice.operation == Operation::kTruncate ? "truncate" : "drop";
}

// Names the partition that a notice is about, with its schema unless the schema is public. Empty if
// the notice is about the whole table.
std::string PartitionLabel(const Row& notice);

}  // namespace tidemark
