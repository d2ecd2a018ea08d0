#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string_view>

#include "base/error.h"
#include "base/timestamp.h"
#include "row/table.h"

namespace tidemark {

// A view of one value, in its PostgreSQL text form. See CheckUtf8.
struct Cell {
  enum class State : uint8_t {
    kNull,
    kText,
    kUnavailable,  // The change left it as it was, and the source did not say what that is.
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
  // The rest are notices, which travel with the rows but are about a whole table. One has no
  // cells, or the schema and the name of the single partition that it is about.
  kTruncate,
  kDrop,
  kDefine,  // `table` follows `before_table`, or joins the feed if that is null.
};

inline bool IsNotice(Operation operation) { return operation >= Operation::kTruncate; }

// Where a change stands in PostgreSQL's log.
struct LogPlace {
  uint64_t lsn = 0;
  uint64_t last_commit_lsn = 0;  // The end of the transaction before its own.
  uint64_t xid = 0;
};

// A view of one version of one key.
struct Row {
  Operation operation = Operation::kInsert;
  Timestamp timestamp;
  const TableVersion* table = nullptr;
  std::span<const Cell> cells;  // One per column. In a delete, all but the key are null.
  // The row that this one replaces, if that is asked for and there was one.
  const TableVersion* before_table = nullptr;
  std::span<const Cell> before;
  // When a scanned version was written, if the source knows. For a change, that is `timestamp`.
  Timestamp written;
  // These two are for the Debezium envelope alone. The delete and the insert that a key update
  // becomes each have the other's key, in key order.
  LogPlace place;
  std::span<const Cell> other_key;
  bool awaits_scan = false;  // Its table does, so a consumer may lack the row that it changes.

  Timestamp written_at() const { return written.is_zero() ? timestamp : written; }
};

// The row's key, for an error: "[7, oslo]".
std::string KeyLabel(const Row& row);

// Only a database that has no encoding gives other text. The error is of the kind kUnfitRow.
Status CheckUtf8(const Row& row);

// "truncate" or "drop"
inline const char* NoticeWord(const Row& notice) {
  return notice.operation == Operation::kTruncate ? "truncate" : "drop";
}

// The partition that a notice is about, with its schema unless that is public. Empty for none.
std::string PartitionLabel(const Row& notice);

}  // namespace tidemark
