#pragma once

#include <memory>
#include <span>
#include <vector>

#include "store/exec/plan.h"
#include "store/exec/table_reader.h"

namespace tidemark::store {

// The source of a SELECT's rows: a table, VALUES, a series or the jobs. The statement and the
// context must outlive it. For one thread, and one scan.
class From {
 public:
  static Result<std::unique_ptr<From>> Bind(const sql::ast::Select& select, Context& context);
  virtual ~From() = default;

  virtual std::vector<sql::ScopeColumn> Scope() const = 0;
  // The slots by which the rows are sorted, if any. No two rows are equal in all of these slots.
  virtual std::span<const size_t> Order() const { return {}; }
  // As TableReader::Scan.
  virtual Status Scan(const sql::Expr& condition, const std::vector<sql::ScopeColumn>& scope,
                      sql::Values& slots, const TableReader::Visit& visit) = 0;
};

}  // namespace tidemark::store
