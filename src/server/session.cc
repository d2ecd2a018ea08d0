#include "server/session.h"

#include "server/copy_out.h"
#include "server/feed_statement.h"
#include "store/exec/copy_from.h"
#include "store/exec/outputs.h"

namespace tidemark::server {
namespace {

namespace ast = sql::ast;
using Columns = std::optional<store::ResultColumns>;

Status CheckAsDescribed(const store::Plan& plan, const Request& request) {
  if (request.described == nullptr || *request.described == plan.columns) return {};
  return SqlError(sqlstate::kUnsupported, std::string(kStalePlan),
                  "the table has changed, so prepare the statement again");
}

}  // namespace

Status Session::CheckNotFailed(const ast::Statement& statement) const {
  if (state_ != State::kFailed || std::holds_alternative<ast::End>(statement)) return {};
  return SqlError(sqlstate::kFailedTransaction,
                  "current transaction is aborted, commands ignored until end of transaction block",
                  "run ROLLBACK");
}

Status Session::CheckWritable() const {
  if (!settings_.IsOn("transaction_read_only")) return {};
  return SqlError(sqlstate::kReadOnlyTransaction, "this transaction is read-only");
}

Status Session::CheckHasTables() const {
  if (instance_.store() != nullptr) return {};
  return SqlError(sqlstate::kUnsupported,
                  "this server runs feeds from PostgreSQL, and has no tables of its own",
                  "send the statement to PostgreSQL; SHOW CHANGEFEED JOBS lists the feeds");
}

store::Transaction* Session::Current() {
  if (!transaction_) transaction_ = BeginIfNone();
  return transaction_.get();
}

store::Context Session::ContextIn(store::Transaction* transaction,
                                  const sql::Parameters& parameters, const std::stop_token& stop) {
  const auto setting = [this](std::string_view name) { return settings_.Get(name); };
  const Timestamp now = transaction != nullptr ? transaction->snapshot() : Timestamp::Now();
  return {transaction, instance_.sql_memory(), {now, setting, parameters}, stop, listings_};
}

std::unique_ptr<store::Transaction> Session::BeginIfNone() {
  store::Store* store = instance_.store();
  if (store == nullptr || transaction_) return nullptr;
  return std::make_unique<store::Transaction>(*store, store->timeline().HoldNow());
}

void Session::NoteLasts(Client& client) const {
  if (state_ != State::kIdle)
    Tell(client, {"this has taken effect, and a ROLLBACK does not undo it"});
}

void Session::Tell(Client& client, const std::vector<std::string>& notices) const {
  for (const std::string& notice : notices) {
    const std::string level = *settings_.Get("client_min_messages");
    if (level != "warning" && level != "error") client.Notice(notice);
  }
}

Result<Columns> Session::Describe(const ast::Statement& statement, sql::Parameters& parameters,
                                  const std::stop_token& stop) {
  TM_TRY(CheckNotFailed(statement));
  if (const auto* written = std::get_if<ast::FeedStatement>(&statement)) {
    TM_ASSIGN(const CreateChangefeed feed, ParseCreateChangefeed(written->text));
    return Columns(ColumnsOf(feed));
  }
  if (const auto* show = std::get_if<ast::ShowSetting>(&statement)) {
    return Columns({{show->name, {sql::Scalar::kText}}});
  }
  if (const auto* control = std::get_if<ast::ControlJob>(&statement)) {
    if (store::NeedsTables(control->ids)) TM_TRY(CheckHasTables());
    const auto brief = BeginIfNone();
    store::Context context = ContextIn(brief ? brief.get() : transaction_.get(), parameters, stop);
    if (!control->ids.is_all()) TM_TRY(PlanJobIds(control->ids, context));
    parameters = context.environment.parameters;
    return ColumnsOf(*control);
  }
  const auto* copy = std::get_if<ast::CopyTo>(&statement);
  const auto* query = copy != nullptr ? std::get_if<ast::TableStatement>(&copy->query)
                                      : std::get_if<ast::TableStatement>(&statement);
  if (query == nullptr) return Columns();
  if (store::NeedsTables(*query)) TM_TRY(CheckHasTables());
  const auto brief = BeginIfNone();
  store::Context context = ContextIn(brief ? brief.get() : transaction_.get(), parameters, stop);
  TM_ASSIGN(const store::Plan plan, MakePlan(*query, context));
  parameters = context.environment.parameters;
  return copy != nullptr ? Columns() : plan.columns;
}

Result<std::string> Session::Execute(const Request& request) {
  TM_TRY(CheckNotFailed(request.statement));
  TM_ASSIGN(std::string tag,
            std::visit([&](const auto& kind) { return Run(kind, request); }, request.statement));
  if (request.is_last) TM_TRY(Sync(request.stop));
  return tag;
}

Status Session::Sync(const std::stop_token& stop) {
  return state_ == State::kIdle ? Commit(stop) : Status();
}

Status Session::Commit(const std::stop_token& stop) {
  const auto ending = std::move(transaction_);
  const Status committed = ending ? ending->Commit(stop) : Status();
  settings_.EndTransaction(committed.has_value());
  return committed;
}

void Session::Fail() {
  transaction_.reset();
  settings_.EndTransaction(false);
  if (state_ != State::kIdle) state_ = State::kFailed;
}

Result<std::string> Session::Run(const ast::TableStatement& statement, const Request& request) {
  if (store::NeedsTables(statement)) TM_TRY(CheckHasTables());
  if (store::IsWrite(statement)) return Write(statement, request);
  // A snapshot would hold back collection for as long as WHEN COMPLETE waits.
  const auto* select = std::get_if<ast::Select>(&statement);
  const bool only_waits = select != nullptr && select->jobs && select->jobs->awaits_end &&
                          !store::NeedsTables(statement);
  store::Context context =
      ContextIn(only_waits ? nullptr : Current(), request.parameters, request.stop);
  TM_ASSIGN(const store::Plan plan, MakePlan(statement, context));
  TM_TRY(CheckAsDescribed(plan, request));
  TM_TRY(request.client.BeginRows(*plan.columns));
  return plan.run([&](std::span<const sql::Value> row) { return request.client.Row(row); });
}

// Holds the result's rows back until the statement is sure not to be retried.
Result<std::string> Session::Write(const ast::TableStatement& statement, const Request& request) {
  TM_TRY(CheckWritable());
  const bool stands_alone = is_idle() && request.is_last;
  store::Store& store = *instance_.store();
  for (bool has_turn = false;; has_turn = true) {
    if (has_turn) {
      // With the committer's turn, the statement cannot conflict again, however long it runs and
      // however busy its rows are.
      TM_ASSIGN(auto turn, store.committer().TakeTurn(request.stop));
      transaction_ =
          std::make_unique<store::Transaction>(store, store.timeline().HoldNow(), std::move(turn));
    }
    std::vector<sql::Values> rows;
    store::MemoryAccount memory(store.sql_memory());
    store::Context context = ContextIn(Current(), request.parameters, request.stop);
    TM_ASSIGN(store::Plan plan, MakePlan(statement, context));
    TM_TRY(CheckAsDescribed(plan, request));
    TM_ASSIGN(std::string tag,
              std::exchange(plan.run, nullptr)([&](std::span<const sql::Value> row) {
                rows.emplace_back(row.begin(), row.end());
                return memory.Add(store::SizeOfRow(row));
              }));
    if (stands_alone) {
      const Status committed = std::exchange(transaction_, nullptr)->Commit(request.stop);
      if (!committed && !has_turn && committed.error().sqlstate == sqlstate::kSerializationFailure)
        continue;
      TM_TRY(committed);
      request.client.Committed();
    }
    Tell(request.client, context.notices);
    if (plan.columns) TM_TRY(request.client.BeginRows(*plan.columns));
    for (const sql::Values& row : rows) TM_TRY(request.client.Row(row));
    return tag;
  }
}

Result<std::string> Session::Run(const ast::CopyFrom& copy, const Request& request) {
  TM_TRY(CheckHasTables());
  TM_TRY(CheckWritable());
  store::Context context = ContextIn(Current(), request.parameters, request.stop);
  TM_ASSIGN(const auto loader, store::CopyLoader::Open(copy, context));
  TM_TRY(request.client.BeginCopyIn(loader->width()));
  while (true) {
    TM_ASSIGN(const auto data, request.client.ReadCopy());
    if (!data) break;
    TM_TRY(loader->Load(*data));
  }
  TM_ASSIGN(const size_t count, loader->Finish());
  Tell(request.client, context.notices);
  return "COPY " + std::to_string(count);
}

Result<std::string> Session::Run(const ast::CopyTo& copy, const Request& request) {
  CopyOut out(request.client, copy.format);
  const Request inner{request.statement, request.parameters, nullptr, request.is_last, out,
                      request.stop};
  if (const auto* query = std::get_if<ast::TableStatement>(&copy.query);
      query && store::IsWrite(*query)) {
    return Lacks("COPY of a statement that writes", "use RETURNING without COPY");
  }
  TM_TRY(std::visit([&](const auto& query) { return Run(query, inner); }, copy.query));
  return out.End();
}

Result<std::string> Session::Run(const ast::FeedStatement& written, const Request& request) {
  TM_ASSIGN(const CreateChangefeed feed, ParseCreateChangefeed(written.text));
  if (feed.sink_uri) TM_TRY(CheckWritable());
  if (state_ != State::kIdle && transaction_ && transaction_->has_changes()) {
    return SqlError(sqlstate::kActiveTransaction, "a feed cannot see this transaction's changes",
                    "COMMIT first");
  }
  TM_TRY(Sync(request.stop));
  // End the transaction before an endless feed. Its snapshot would hold back collection for ever,
  // and such a feed can only end with an error, which fails the transaction anyway.
  if (IsEndlessStream(feed)) transaction_.reset();
  const bool as_text = std::holds_alternative<ast::CopyTo>(request.statement);
  TM_TRY(RunFeedStatement(instance_, feed, as_text, request.client, request.stop));
  if (feed.sink_uri && state_ != State::kIdle) {
    Tell(request.client, {"the job has started, and a ROLLBACK does not undo that"});
  }
  return std::string("CREATE CHANGEFEED");
}

Result<std::string> Session::Run(const ast::ControlJob& control, const Request& request) {
  TM_TRY(CheckWritable());
  std::optional<std::vector<int64_t>> ids;
  if (!control.ids.is_all()) {
    const bool needs_tables = store::NeedsTables(control.ids);
    if (needs_tables) TM_TRY(CheckHasTables());
    store::Context context =
        ContextIn(needs_tables ? Current() : nullptr, request.parameters, request.stop);
    TM_ASSIGN(const store::ReadJobIds read, PlanJobIds(control.ids, context));
    TM_ASSIGN(ids, read());
  }
  TM_TRY(Sync(request.stop));
  TM_ASSIGN(std::string tag, RunJobControl(instance_, control, ids, request.client, request.stop));
  NoteLasts(request.client);
  return tag;
}

Result<std::string> Session::Run(const ast::ControlConnection& control, const Request& request) {
  TM_TRY(CheckWritable());
  TM_TRY(Sync(request.stop));
  TM_ASSIGN(std::string tag,
            RunConnectionControl(instance_, control, request.client, request.stop));
  NoteLasts(request.client);
  return tag;
}

Result<std::string> Session::Run(const ast::NoEffect& statement, const Request& request) {
  if (!statement.notice.empty()) Tell(request.client, {statement.notice});
  return statement.tag;
}

Result<std::string> Session::Run(const ast::Set& set, const Request& /*request*/) {
  for (const sql::Setting& setting : set.settings) TM_TRY(settings_.Set(setting, set.local));
  return std::string("SET");
}

Result<std::string> Session::Run(const ast::ShowSetting& show, const Request& request) {
  TM_ASSIGN(const std::string text, settings_.Get(show.name));
  const sql::Value value(text);
  TM_TRY(request.client.BeginRows({{show.name, {sql::Scalar::kText}}}));
  TM_TRY(request.client.Row({&value, 1}));
  return std::string("SHOW");
}

Result<std::string> Session::Run(const ast::Begin& begin, const Request& request) {
  TM_TRY(Run(begin.modes, request));
  if (state_ != State::kIdle) Tell(request.client, {"there is already a transaction in progress"});
  state_ = State::kInTransaction;
  return std::string("BEGIN");
}

Result<std::string> Session::Run(const ast::End& end, const Request& request) {
  if (state_ == State::kIdle) Tell(request.client, {"there is no transaction in progress"});
  const bool commits = std::exchange(state_, State::kIdle) != State::kFailed && end.commit;
  if (commits) {
    TM_TRY(Commit(request.stop));
  } else {
    Fail();
  }
  return std::string(commits ? "COMMIT" : "ROLLBACK");
}

// The connection keeps the prepared statements, so at most the settings are reset here.
Result<std::string> Session::Run(const ast::Deallocate& deallocate, const Request& /*request*/) {
  if (!deallocate.resets_session)
    return std::string(deallocate.statement.empty() ? "DEALLOCATE ALL" : "DEALLOCATE");
  TM_TRY(settings_.Set({"all"}, false));
  return std::string("DISCARD ALL");
}

}  // namespace tidemark::server
