#include "pg/query_batch.h"

#include <absl/cleanup/cleanup.h>
#include <libpq-fe.h>

#include <algorithm>

namespace tidemark::pg {

void QueryBatch::Query(Rows& rows, std::string sql, std::vector<std::string> parameters) {
  Add(rows, [this, sql = std::move(sql), parameters = std::move(parameters)] {
    return connection_.Query(sql, parameters);
  });
}

void QueryBatch::Execute(std::string sql, std::vector<std::string> parameters) {
  Add([this, sql = std::move(sql), parameters = std::move(parameters)] {
    return connection_.Execute(sql, parameters);
  });
}

Status QueryBatch::Run() {
  if (connection_.batch_ != nullptr) return Advance();
  while (true) {
    Status advanced;
    {
      const absl::Cleanup leave = [this] { connection_.batch_ = nullptr; };
      connection_.batch_ = this;
      advanced = Advance();
    }
    if (advanced || !advanced.error().stopped() || asked_.empty()) return advanced;
    TM_TRY(SendAsked());
    asked_.clear();
  }
}

// An inner batch's answers are kept with the outer reader that runs that batch.
Status QueryBatch::Advance() {
  Status outcome;
  for (Reader& reader : readers_) {
    if (reader.is_done) continue;
    if (connection_.batch_ == this) present_ = &reader.answers;
    Status read = reader.read();
    reader.is_done = read.has_value();
    if (read) continue;
    if (!read.error().stopped()) return read;
    outcome = std::move(read);
  }
  return outcome;
}

Result<Rows> QueryBatch::Ask(Statement statement) {
  const auto [entry, is_new] = present_->try_emplace(std::move(statement));
  if (is_new) asked_.push_back(entry);
  const std::optional<Answer>& answer = entry->second;
  connection_.sqlstate_ = answer ? answer->sqlstate : "";
  return answer ? answer->rows : Stopped();
}

// Behind a pooler, each new transaction needs its settings first.
Status QueryBatch::SendAsked() {
  Connection& connection = connection_;
  TM_TRY(connection.BorrowSession());
  for (std::span rest(asked_); !rest.empty();) {
    const auto ends_transaction = [](const Answers::iterator& entry) {
      return entry->first.sql == "COMMIT" || entry->first.sql == "ROLLBACK";
    };
    size_t count = rest.size();
    if (connection.is_pooled()) count = std::ranges::find_if(rest, ends_transaction) - rest.begin();
    if (count > 1 && !connection.needs_settings()) {
      TM_TRY(SendInPipeline(rest.first(count)));
      rest = rest.subspan(count);
      continue;
    }
    auto& [statement, answer] = *rest.front();
    Result<Rows> rows = connection.QueryInSession(statement.sql, statement.parameters);
    if (!rows && connection.sqlstate().empty()) return rows.error();
    answer = {std::move(rows), connection.sqlstate()};
    rest = rest.subspan(1);
  }
  connection.ReturnIdleSession();
  return {};
}

// With a sync after each, a statement outside a transaction commits by itself, as with Query.
Status QueryBatch::SendInPipeline(std::span<const Answers::iterator> asked) {
  Connection& connection = connection_;
  TM_TRY(connection.BeginPipeline());
  for (const Answers::iterator& entry : asked) {
    TM_TRY(connection.Queue(entry->first));
    TM_TRY(connection.Queued(PQpipelineSync(connection.get())));
  }
  TM_TRY(connection.FlushOutput());
  connection.travel_time_ += connection.server_.round_trip;
  for (const Answers::iterator& entry : asked) {
    Rows rows;
    connection.sqlstate_.clear();
    const Status done = connection.ReadToSync([&](const Rows& result) { rows = result; });
    if (!done && connection.sqlstate().empty()) return done;
    entry->second = {done ? Result<Rows>(rows) : done.error(), connection.sqlstate()};
  }
  return connection.Queued(PQexitPipelineMode(connection.get()));
}

}  // namespace tidemark::pg
