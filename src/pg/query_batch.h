#pragma once

#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "pg/connection.h"

namespace tidemark::pg {

// Lets several readers of one connection share their round trips. A reader is a function that calls
// Query, with one statement in each call. Run calls each reader, and sends together the statements
// that they have come to, in the readers' order. Then it calls them again from their start, with
// the answers so far, until all have ended.
//
// So a reader must have no effect before its last statement, and must pass on an error of the kind
// kStopped, which is how Query says that the answer is yet to come. A reader that repeats a
// statement gets its first answer. A reader may run a batch of its own. For one thread.
class QueryBatch {
 public:
  explicit QueryBatch(Connection& connection) : connection_(connection) {}

  void Add(std::function<Status()> reader) { readers_.push_back({std::move(reader)}); }
  // `value` gets what `reader` returns, and must outlive Run.
  template <typename Value, typename Function>
  void Add(Value& value, Function reader) {
    Add([&value, reader = std::move(reader)]() -> Status {
      auto result = reader();
      if (!result) return result.error();
      value = *std::move(result);
      return {};
    });
  }
  void Query(Rows& rows, std::string sql, std::vector<std::string> parameters = {});
  void Execute(std::string sql, std::vector<std::string> parameters = {});

  // Returns the first error of a reader. The statements that were sent after one that fails still
  // run, so a ROLLBACK among them ends the failed transaction.
  Status Run();

 private:
  friend class Connection;

  struct Answer {
    Result<Rows> rows;
    std::string sqlstate;
  };
  using Answers = std::map<Statement, std::optional<Answer>>;
  struct Reader {
    std::function<Status()> read;
    Answers answers;
    bool is_done = false;
  };

  // Calls each reader that has not ended.
  Status Advance();
  // What Query returns to the present reader.
  Result<Rows> Ask(Statement statement);
  Status SendAsked();
  Status SendInPipeline(std::span<const Answers::iterator> asked);

  Connection& connection_;
  std::vector<Reader> readers_;
  Answers* present_ = nullptr;
  std::vector<Answers::iterator> asked_;
};

}  // namespace tidemark::pg
