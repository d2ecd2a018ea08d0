#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <stop_token>
#include <string>
#include <vector>

#include "base/error.h"
#include "row/message.h"
#include "spec/encoder_options.h"

namespace tidemark {

namespace sql {
struct FeedQuery;
}

struct QueryPlan;

// A feed's AS SELECT, compiled once for each table version. The resulting rows point to table
// versions that the query owns, so the query must outlive the sink. For any number of threads.
class Query {
 public:
  static Result<std::unique_ptr<Query>> Open(const std::string& text, const EncoderOptions& options,
                                             Timestamp created);
  ~Query();

  // Returns the shape of the query's results for `table`, or why the query does not fit the table.
  Result<TableVersion> Describe(const TableVersion& table) const;

  // `table` must stay valid for as long as the query is used.
  Result<const QueryPlan*> PlanFor(const TableVersion* table);

 private:
  Query();

  std::unique_ptr<sql::FeedQuery> parsed_;
  bool diff_ = false;
  bool sends_before_ = false;
  Timestamp created_;
  std::mutex mutex_;
  std::map<const TableVersion*, std::unique_ptr<QueryPlan>> plans_;

  friend class Projector;
};

// Runs a query over rows. A value that the query does not select appears neither in a result nor in
// an error. For one thread.
class Projector {
 public:
  Projector(Query& query, std::stop_token stop);
  Projector(Projector&&) noexcept;
  ~Projector();

  // Appends the query's result for `row`, unless the WHERE clause leaves the row out. After an
  // error of the kind kUnfitRow, `out` has as much of the result as could be computed.
  Status Project(const Row& row, RowBatch& out);

 private:
  class Evaluation;

  Query& query_;
  std::unique_ptr<Evaluation> after_;
  std::unique_ptr<Evaluation> before_;
};

}  // namespace tidemark
