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
  // An empty optional stands for the column's default.
  std::vector<std::optional<sql::Expr>> values;
};

// The positions of the named columns, or of all columns if `names` is empty. Refuses a name that is
// unknown or repeated.
Result<std::vector<size_t>> FindColumns(const Descriptor& table,
                                        const std::vector<std::string>& names);

// Checks rows against their table's definition, and puts them in the transaction. The context must
// outlive the writer. For one thread. After an error, the transaction must not be committed.
class TableWriter {
 public:
  TableWriter(Context& context, DescriptorPtr table);

  const Descriptor& table() const { return *table_; }
  TableReader& finder() { return finder_; }

  // Binds a value for the column at `position`. Returns nothing for DEFAULT.
  Result<std::optional<sql::Expr>> BindValue(sql::Binder& binder, const sql::ast::Expr& value,
                                             size_t position) const;
  // If any key column is assigned, this marks all key columns as used in `binder`.
  Result<Assignments> BindAssignments(sql::Binder& binder,
                                      const std::vector<sql::ast::Named>& parsed) const;
  Result<sql::Value> DefaultOf(size_t position);
  // Sets each column of `row` that is not one of `given`.
  Status FillDefaults(std::span<const size_t> given, std::span<sql::Value> row);

  Result<std::string> KeyOf(std::span<const sql::Value> row) const;
  // Refuses a row whose key exists already.
  Status Insert(std::span<const sql::Value> row);
  // As Insert, for a `key` that finder() has just failed to find.
  Status InsertAbsent(const std::string& key, std::span<const sql::Value> row);
  // Updates the row that `old` is on, and puts the new values in `slots`. A row whose key changes
  // is inserted only in Finish, so that a scan does not meet the row again.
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
  std::vector<std::optional<sql::Expr>> defaults_;  // Bound when first needed.
  // The key and the cells of each row that Finish has to insert.
  std::vector<std::pair<std::string, std::string>> moved_;
  MemoryAccount moved_memory_;
  std::string text_;
};

}  // namespace tidemark::store
