#pragma once

#include <span>
#include <string>
#include <vector>

#include "pg/connection.h"
#include "row/row.h"

namespace tidemark::mirror {

std::string SqlNameOf(const TableVersion& table);

// Creates the table, with its columns and its key, and its schema, unless they are there.
Status CreateIfMissing(pg::Connection& connection, const TableVersion& table);

// The statements that apply one table version's rows to the target's table of the same name.
class Table {
 public:
  // Refuses a target that cannot take the rows.
  static Result<Table> Read(pg::Connection& connection, const TableVersion& version,
                            bool triggers_are_off);

  // The positions of the columns that are written. The target computes its generated ones.
  const std::vector<size_t>& written() const { return written_; }

  // Whether a trigger could see when its changes come, beside those of other tables.
  bool is_observed() const { return is_observed_; }

  std::string Copy() const;
  // Its parameters are each row's written cells.
  std::string Upsert(size_t rows) const;
  // Its parameters are each row's key.
  std::string Delete(size_t rows) const;
  // For a row that has moved, or lacks cells. Its parameters are the old key, the cells that it
  // sets, and for a whole row, which is inserted if the target lacks it, the written cells.
  std::string Update(const std::vector<size_t>& set, bool is_whole) const;
  // The cells that such an update sets.
  std::vector<size_t> SetBy(const Row& row) const;

 private:
  std::string Names(std::span<const size_t> positions) const;
  std::string Conflict() const;
  bool IsInKey(size_t position) const;

  const TableVersion* version_ = nullptr;
  std::string name_;
  std::vector<std::string> columns_;  // Quoted.
  std::vector<size_t> written_;
  bool is_observed_ = false;
};

}  // namespace tidemark::mirror
