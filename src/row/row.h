#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/timestamp.h"
#include "row/table.h"

namespace tidemark {

// A view of one value, in its PostgreSQL text form and in UTF-8.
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

enum class Operation : uint8_t { kScan, kInsert, kUpdate, kDelete };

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
};

// The row's key, for an error: "[7, oslo]".
std::string KeyLabel(const Row& row);

}  // namespace tidemark
