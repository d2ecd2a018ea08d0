#pragma once

#include <memory>
#include <span>
#include <vector>

#include "store/exec/plan.h"
#include "store/exec/table_reader.h"

namespace tidemark::store {

// Where a SELECT's rows come from.
class From {
 public:
  static Result<std::unique_ptr<From>> Bind(const sql::ast::Select& select, Context& context);
  virtual ~From() = default;

  virtual std::vector<sql::ScopeColumn> Scope() const = 0;
  // The slots that the rows are in order of. No two rows are the same in all of them.
  virtual std::span<const size_t> Order() const { return {}; }
  // As TableReader::Scan.
  virtual Status Scan(const sql::Expr& condition, const std::vector<sql::ScopeColumn>& scope,
                      sql::Values& slots, const TableReader::Visit& visit) = 0;
};

}  // namespace tidemark::store
