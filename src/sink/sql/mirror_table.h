#pragma once

#include <span>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "row/row.h"

namespace tidemark::mirror {

// What a target's table has to allow for.
struct Conditions {
  bool triggers_are_off = false;
  bool keys_are_in_order = false;  // Changes to different keys come in the source's order.
  bool rounds_money = false;       // Its currency has fewer decimals than the source's.
};

// The SQLSTATE of an update that needs the target's row, and finds none. It is that of a negative
// LIMIT, which no value or constraint gives.
inline constexpr std::string_view kRowIsMissing = "2201W";

std::string SqlNameOf(const TableVersion& table);

// The statements that apply one table version's rows to the target's table of the same name.
class Table {
 public:
  // Refuses a target that cannot take the rows.
  static Result<Table> Read(pg::Connection& connection, const TableVersion& version,
                            Conditions conditions);

  // The positions of the columns that are written. The target computes its generated ones.
  const std::vector<size_t>& written() const { return written_; }

  // Whether a trigger could see when its changes come, beside those of other tables.
  bool is_observed() const { return is_observed_; }

  std::string Copy() const;
  // The parameters of these three are each row's written cells. The last two cost the server less,
  // and fail if one of the rows is there, or is not.
  std::string Upsert(size_t rows) const;
  std::string Insert(size_t rows) const;
  std::string Overwrite(size_t rows) const;
  // Whether nothing depends on the order in which one statement overwrites its rows.
  bool may_overwrite() const { return may_overwrite_; }
  // Its parameters are each row's key.
  std::string Delete(size_t rows) const;
  // "FROM ... WHERE ...", for the key in the parameters.
  std::string FromKey() const;
  // For a row that has moved, or lacks cells. Its parameters are the old key, the cells that it
  // sets, and for a whole row, which is inserted if the target lacks it, the written cells.
  // Another is an error then, unless a scan is yet to bring it.
  std::string Update(const std::vector<size_t>& set, bool is_whole, bool awaits_scan) const;
  // The cells that such an update sets.
  std::vector<size_t> SetBy(const Row& row) const;

 private:
  std::string Names(std::span<const size_t> positions) const;
  std::string Conflict() const;
  // Matches `rows` keys, which are the first parameters.
  std::string Where(size_t rows) const;
  Status ReadColumns(pg::Connection& connection, const TableVersion& version,
                     Conditions conditions);
  bool IsInKey(size_t position) const;

  std::vector<size_t> key_;
  std::string name_;
  std::string only_;  // Inheriting tables have rows of their own, and partitions do not.
  std::vector<std::string> columns_;  // Quoted.
  std::vector<std::string> types_;    // Without modifiers, to which a cast would cut a value.
  std::vector<std::string> casts_;    // For those that cannot be compared with a bare parameter.
  std::vector<size_t> written_;
  bool is_observed_ = false;
  bool may_overwrite_ = false;
};

}  // namespace tidemark::mirror
