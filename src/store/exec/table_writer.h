#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "store/exec/plan.h"
#include "store/exec/table_reader.h"

namespace tidemark::store {

inline constexpr size_t kKeyBytesMax = 16 * kKiB;
inline constexpr size_t kRowBytesMax = 512 * kMiB;

// New values for some of a row's columns.
struct Assignments {
  std::vector<size_t> positions;
  std::vector<std::optional<sql::Expr>> values;  // Nothing is the column's default.
};

// The positions of `names`, none of them twice. No names mean all columns.
Result<std::vector<size_t>> FindColumns(const Descriptor& table,
                                        const std::vector<std::string>& names);

// Checks rows against their table, and puts them in the transaction.
class TableWriter {
 public:
  TableWriter(Context& context, DescriptorPtr table);

  const Descriptor& table() const { return *table_; }
  TableReader& finder() { return finder_; }

  // Nothing for DEFAULT.
  Result<std::optional<sql::Expr>> BindValue(sql::Binder& binder, const sql::ast::Expr& value,
                                             size_t position) const;
  // It marks the key as used if a part of it is assigned.
  Result<Assignments> BindAssignments(sql::Binder& binder,
                                      const std::vector<sql::ast::Named>& parsed) const;
  Result<sql::Value> DefaultOf(size_t position);
  // Sets each column of `row` that is not one of `given`.
  Status FillDefaults(std::span<const size_t> given, std::span<sql::Value> row);

  Result<std::string> KeyOf(std::span<const sql::Value> row) const;
  // Refuses a key that is there.
  Status Insert(std::span<const sql::Value> row);
  // `finder` has just failed to find `key`.
  Status InsertAbsent(const std::string& key, std::span<const sql::Value> row);
  // Changes the row that `old` is on, and with it `slots`. A new key takes effect in Finish, so
  // that a scan does not meet the row again.
  Status Update(const TableReader& old, const Assignments& assignments, sql::Values& slots);
  Status Delete(const TableReader& old);
  Status Finish();

 private:
  Status AppendValue(size_t position, const sql::Value& value, std::string& cells);
  Status Add(const std::string& key, std::string cells);
  Status RefuseIfPresent(const std::string& key);

  Context& context_;
  const DescriptorPtr table_;
  TableReader finder_;
  std::vector<std::optional<sql::Expr>> defaults_;          // Bound when first needed.
  std::vector<std::pair<std::string, std::string>> moved_;  // Keys and cells.
  Allowance moved_memory_;
  std::string text_;
};

}  // namespace tidemark::store
