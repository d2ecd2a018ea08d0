#pragma once

#include <span>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "row/row.h"

namespace tidemark::mirror {

// The facts about a feed and its target that decide whether a table can take the rows.
struct Conditions {
  bool triggers_are_off = false;
  bool keys_are_in_order = false;  // Changes to different keys come in the source's order.
  bool rounds_money = false;       // The target's currency has fewer decimals than the source's.
};

// The SQLSTATE of an update that needs the target's row, and finds none. The update raises it
// through a negative LIMIT, an error that no value or constraint gives.
inline constexpr std::string_view kRowIsMissing = "2201W";

std::string SqlNameOf(const TablePath& path);
inline std::string SqlNameOf(const TableVersion& table) { return SqlNameOf(table.path); }

// Builds the statements that apply one table version's rows to the target's table of the same name.
// It describes the table as Read found it, and holds no connection.
class Table {
 public:
  // Refuses a target that cannot take the rows. It is a reader, as for pg::QueryBatch.
  static Result<Table> Read(pg::Connection& connection, const TableVersion& version,
                            Conditions conditions);

  // The positions of the columns that are written. The target computes its generated ones.
  const std::vector<size_t>& written() const { return written_; }

  // Whether a trigger could see the order of this table's changes relative to those of other
  // tables.
  bool is_observed() const { return is_observed_; }

  std::string Copy() const;
  // The parameters of these three are each row's written cells. Insert and Overwrite cost the
  // server less than Upsert, but Insert fails if a row exists, and Overwrite fails if a row is
  // missing.
  std::string Upsert(size_t rows) const;
  std::string Insert(size_t rows) const;
  std::string Overwrite(size_t rows) const;
  // Whether nothing depends on the order in which one statement overwrites its rows.
  bool may_overwrite() const { return may_overwrite_; }
  // The statement's parameters are each row's key.
  std::string Delete(size_t rows) const;
  // For a table without a key: deletes one row that has the written cells in the parameters. The
  // statement serves the rows that have their nulls where `cells` has.
  std::string DeleteEqual(std::span<const Cell> cells) const;
  // Like DeleteEqual, and if there was such a row, inserts the written cells that follow in the
  // parameters.
  std::string ReplaceEqual(std::span<const Cell> cells) const;
  // Selects, in their order, up to `count` keys of rows that meet `condition`. Unless
  // `first_parameter` is zero, the keys come after the one in the parameters from that number on.
  std::string SelectKeys(const std::string& condition, size_t first_parameter, int count) const;
  // "FROM ... WHERE ...", for the key in the parameters.
  std::string FromKey() const;
  // The statement for an update that is no plain upsert. Its parameters are the old key, the cells
  // in `set`, and with `may_insert` the written cells. If the target lacks the row and may not
  // insert it, that is an error unless `awaits_scan`.
  std::string Update(const std::vector<size_t>& set, bool may_insert, bool awaits_scan) const;
  // Returns the positions of the cells that Update sets for `row`.
  std::vector<size_t> SetBy(const Row& row) const;

 private:
  std::string Names(std::span<const size_t> positions) const;
  std::string Conflict() const;
  // Runs `change`, and inserts a row if the rows that it has changed pass `test`.
  std::string InsertAfter(const std::string& change, size_t first_parameter,
                          std::string_view test) const;
  // Matches `rows` keys, which are the first parameters.
  std::string Where(size_t rows) const;
  Status TakeColumns(pg::Connection& connection, const pg::Rows& found, const TableVersion& version,
                     Conditions conditions);
  bool IsInKey(size_t position) const;

  std::vector<size_t> key_;
  std::string name_;
  // "ONLY ", so that inheriting tables keep their own rows. Empty for a partitioned table, whose
  // rows are in its partitions.
  std::string only_;
  std::vector<std::string> columns_;  // Quoted.
  // Without modifiers, since a cast with one would cut a value short.
  std::vector<std::string> types_;
  std::vector<std::string> whole_types_;
  std::vector<std::string> casts_;  // For columns that cannot be compared with a bare parameter.
  std::vector<size_t> written_;
  bool is_observed_ = false;
  bool may_overwrite_ = false;
};

}  // namespace tidemark::mirror
