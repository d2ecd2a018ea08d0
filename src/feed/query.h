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

// A feed's AS SELECT, compiled once for each table version. The rows that it makes point into it,
// so it outlives the sink. For any number of threads.
class Query {
 public:
  static Result<std::unique_ptr<Query>> Open(const std::string& text, const EncoderOptions& options,
                                             Timestamp created);
  ~Query();

  // The shape that it gives the rows of `table`, or why it does not fit them.
  Result<TableVersion> Describe(const TableVersion& table) const;

  // `table` lasts as long as the query is used.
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

// Runs a query over rows. What it does not select goes no further, in an error either. For one
// thread.
class Projector {
 public:
  Projector(Query& query, std::stop_token stop);
  Projector(Projector&&) noexcept;
  ~Projector();

  // Appends the row as the query gives it, unless its condition leaves it out. After an error of
  // the kind kUnfitRow it has appended what it could compute.
  Status Project(const Row& row, RowBatch& out);

 private:
  class Evaluation;

  Query& query_;
  std::unique_ptr<Evaluation> after_;
  std::unique_ptr<Evaluation> before_;
};

}  // namespace tidemark
