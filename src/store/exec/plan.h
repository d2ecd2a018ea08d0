#pragma once

#include <functional>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

#include "sql/expr/binder.h"
#include "store/transaction.h"

namespace tidemark::store {

struct ResultColumn {
  std::string name;
  sql::DataType type;

  bool operator==(const ResultColumn&) const = default;
};

using ResultColumns = std::vector<ResultColumn>;
using RowSink = std::function<Status(std::span<const sql::Value> row)>;

// Something that the server has, such as its jobs, which a SELECT can read like a table.
class JobTable {
 public:
  struct Request {
    const sql::ast::JobListing& listing;
    std::optional<std::vector<int64_t>> ids;  // What the listing's query has given, if it has one.
    std::stop_token stop;
  };

  virtual ~JobTable() = default;
  virtual ResultColumns Columns() const = 0;
  virtual Result<std::vector<sql::Values>> Rows(const Request& request) const = 0;
  // The id of the job that has this name. Only the table of jobs implements this.
  virtual Result<int64_t> IdOf(const std::string& /*name*/) const { return 0; }
};

// What one statement needs in order to run. The context must outlive the statement's plan.
struct Context {
  Transaction* transaction;  // May be null unless the statement NeedsTables.
  Monitor& memory;
  sql::Environment environment;
  std::stop_token stop;
  std::span<const JobTable* const> listings;  // By JobListing::Of.
  std::vector<std::string> notices;
};

// A statement that has been checked against the tables, to be run once.
struct Plan {
  std::optional<ResultColumns> columns;  // Nothing if the statement returns no rows.
  // Returns the command tag. After an error, the transaction must not be committed.
  std::function<Result<std::string>(const RowSink& out)> run;
};

// Checks and binds the statement, without changing any table. `statement` must outlive the plan.
Result<Plan> MakePlan(const sql::ast::TableStatement& statement, Context& context);
bool IsWrite(const sql::ast::TableStatement& statement);
bool NeedsTables(const sql::ast::TableStatement& statement);

// PlanJobIds binds the query or the name in `ids`, and returns a function that reads the ids. `ids`
// must not be is_all(), and must outlive that function.
using ReadJobIds = std::function<Result<std::vector<int64_t>>()>;
Result<ReadJobIds> PlanJobIds(const sql::ast::JobIds& ids, Context& context);
bool NeedsTables(const sql::ast::JobIds& ids);

// An output of unknown type gets the type at its position in `hints`, or else text.
Result<Plan> PlanSelect(const sql::ast::Select& select, Context& context,
                        std::span<const sql::DataType> hints = {});
Result<Plan> PlanInsert(const sql::ast::Insert& insert, Context& context);
Result<Plan> PlanModify(const sql::ast::Modify& modify, Context& context);
Result<Plan> PlanShow(const sql::ast::ShowCatalog& show, Context& context);
Result<Plan> PlanSplit(const sql::ast::SplitTable& split, Context& context);

// These statements need no plan. Each function runs its statement, and returns the command tag.
Result<std::string> Define(const sql::ast::CreateTable& create, Context& context);
Result<std::string> Define(const sql::ast::AlterTable& alter, Context& context);
Result<std::string> Define(const sql::ast::DropTables& drop, Context& context);
Result<std::string> Define(const sql::ast::Truncate& truncate, Context& context);

}  // namespace tidemark::store
