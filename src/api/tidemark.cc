#include "tidemark/tidemark.h"

#include <future>

#include "base/text.h"
#include "server/session.h"
#include "sink/registry.h"
#include "spec/script.h"
#include "spec/statement.h"
#include "sql/value/text_form.h"

namespace tidemark {
namespace {

[[noreturn]] void Throw(const Error& error) {
  throw DatabaseError(error.cause, error.remedy, std::string(SqlStateOf(error)));
}

template <typename T>
T OrThrow(Result<T> result) {
  if (!result) Throw(result.error());
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

class Collector final : public server::Client {
 public:
  explicit Collector(QueryResult& result) : result_(result) {}

  Status BeginRows(const store::ResultColumns& columns) override {
    columns_ = columns;
    for (const store::ResultColumn& column : columns) result_.columns.push_back(column.name);
    return {};
  }

  Status Row(std::span<const sql::Value> row) override {
    auto& texts = result_.rows.emplace_back(row.size());
    for (size_t index = 0; index < row.size(); ++index) {
      if (!row[index].is_null()) texts[index] = ToText(row[index], columns_[index].type);
    }
    return {};
  }

 private:
  QueryResult& result_;
  store::ResultColumns columns_;
};

Status AddParameter(std::string_view type_name, const std::optional<std::string>& text,
                    sql::Parameters& parameters) {
  TM_ASSIGN(const sql::DataType type,
            type_name.empty() ? sql::DataType{} : sql::DataType::FromName(type_name, {}));
  parameters.types.push_back(type);
  sql::Value& value = parameters.values->emplace_back();
  if (!text) return {};
  TM_TRY(sql::CheckEncoding(*text));
  TM_ASSIGN(value, ParseValue(*text, type));
  return {};
}

Result<QueryResult> RunScript(server::Session& session, std::string_view script,
                              const sql::Parameters& parameters) {
  TM_ASSIGN(const auto statements, ParseClientScript(script));
  QueryResult result;
  for (const sql::ast::Statement& statement : statements) {
    Collector client(result = {});
    TM_ASSIGN(result.tag, session.Execute({statement, parameters, nullptr,
                                           &statement == &statements.back(), client}));
  }
  return result;
}

// Runs a feed until it ends or is stopped, and throws what made it fail.
void Follow(server::Instance& instance, const CreateChangefeed& feed,
            const std::function<void(const FeedMessage&)>& callback,
            const std::function<Status()>& on_started, const std::stop_token& stop) {
  std::exception_ptr thrown;  // The callback's exception, which must not unwind through the feed.
  const auto take = [&](std::string_view topic, std::string_view key,
                        std::string_view value) -> Status {
    if (stop.stop_requested()) return Stopped();
    try {
      callback({topic, key, value});
      return {};
    } catch (...) {
      thrown = std::current_exception();
      return Stopped();
    }
  };
  const Status ended = instance.Stream(feed, ChooseReader({take}), on_started, stop).status;
  if (thrown) std::rethrow_exception(thrown);
  if (!ended && !ended.error().stopped()) Throw(ended.error());
}

}  // namespace

Parameter::Parameter(double value)
    : type_("float8"), text_(ToText(sql::Value(value), {sql::Scalar::kFloat8})) {}

Parameter Parameter::Binary(std::string_view bytes) {
  Parameter parameter("\\x");
  parameter.type_ = "bytea";
  AppendHex(bytes, *parameter.text_);
  return parameter;
}

struct Database::State {
  std::unique_ptr<server::Instance> instance;
};

struct Connection::State {
  std::shared_ptr<void> database;
  server::Session session;
};

Connection::Connection(std::unique_ptr<State> state) : state_(std::move(state)) {}
Connection::Connection(Connection&& other) noexcept = default;
Connection& Connection::operator=(Connection&& other) noexcept = default;
Connection::~Connection() = default;

QueryResult Connection::Execute(std::string_view sql, const std::vector<Parameter>& parameters) {
  try {
    sql::Parameters values{{}, sql::Values()};
    for (const Parameter& given : parameters)
      OrThrow(AddParameter(given.type_, given.text_, values));
    return OrThrow(RunScript(state_->session, sql, values));
  } catch (...) {
    state_->session.Fail();
    throw;
  }
}

struct Subscription::State {
  ~State() { stop.request_stop(); }

  std::shared_ptr<void> database;
  std::stop_source stop;
  std::shared_future<void> ended;  // Last: destroying it waits for the feed's thread.
};

Subscription::Subscription(std::unique_ptr<State> state) : state_(std::move(state)) {}
Subscription::Subscription(Subscription&& other) noexcept = default;
Subscription& Subscription::operator=(Subscription&& other) noexcept = default;
Subscription::~Subscription() = default;

void Subscription::Stop() { state_->stop.request_stop(); }
void Subscription::Wait() { std::shared_future(state_->ended).get(); }

Database::Database(const std::string& directory, const DatabaseOptions& options) {
  if (options.retention < std::chrono::milliseconds(100) || options.retention > kForever) {
    Throw(SqlError(sqlstate::kBadParameterValue, "retention must be from 100ms to 100 years"));
  }
  state_ = std::make_shared<State>(OrThrow(server::Instance::Open(
      {.state = directory, .files_dir = options.files_dir, .store = {options.retention}}, {})));
}

Connection Database::Connect() const {
  return Connection(
      std::make_unique<Connection::State>(state_, server::Session(*state_->instance)));
}

QueryResult Database::Execute(std::string_view sql,
                              const std::vector<Parameter>& parameters) const {
  Connection connection = Connect();
  QueryResult result = connection.Execute(sql, parameters);
  if (connection.state_->session.is_idle()) return result;
  Throw(SqlError(sqlstate::kActiveTransaction, "the transaction was left open, and is rolled back",
                 "use a Connection for a transaction that spans calls"));
}

Subscription Database::Subscribe(std::string_view statement,
                                 std::function<void(const FeedMessage&)> callback) const {
  CreateChangefeed feed = OrThrow(ParseCreateChangefeed(statement));
  if (feed.sink_uri) {
    Throw(SqlError(sqlstate::kSyntaxError, "a subscription has no INTO", "use Execute for a job"));
  }
  auto subscription = std::make_unique<Subscription::State>(state_);
  std::promise<void> started;
  std::future<void> outcome = started.get_future();
  auto run = [&instance = *state_->instance, stop = subscription->stop.get_token(),
              feed = std::move(feed), callback = std::move(callback),
              started = std::move(started)]() mutable {
    bool has_started = false;
    const auto announce = [&] {
      has_started = true;
      started.set_value();
      return Status();
    };
    try {
      Follow(instance, feed, callback, announce, stop);
    } catch (...) {
      if (!has_started) started.set_exception(std::current_exception());
      throw;
    }
  };
  subscription->ended = std::async(std::launch::async, std::move(run)).share();
  outcome.get();
  return Subscription(std::move(subscription));
}

}  // namespace tidemark
