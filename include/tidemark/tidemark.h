#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// Tidemark's embedded store and its feeds, inside a C++ program. Link tidemark::tidemark.
namespace tidemark {

// What every call here throws when it fails. what() is the cause.
class DatabaseError : public std::runtime_error {
 public:
  DatabaseError(const std::string& cause, std::string remedy, std::string sqlstate)
      : std::runtime_error(cause), remedy_(std::move(remedy)), sqlstate_(std::move(sqlstate)) {}

  // May be empty.
  const std::string& remedy() const { return remedy_; }
  // PostgreSQL's code. After "40001", run the transaction again.
  const std::string& sqlstate() const { return sqlstate_; }

 private:
  std::string remedy_;
  std::string sqlstate_;
};

// The value of a $1. A string is read as whatever type its place has, as a quoted literal is, so
// it can also be a date, a numeric, a uuid, a jsonb or an array.
class Parameter {
 public:
  Parameter(std::nullopt_t /*null*/) {}
  Parameter(std::nullptr_t /*null*/) {}
  Parameter(bool value) : type_("bool"), text_(value ? "true" : "false") {}
  template <std::integral Integer>
  Parameter(Integer value)
      : type_(std::in_range<int>(+value) ? "int4" : "int8"), text_(std::to_string(value)) {}
  Parameter(double value);
  Parameter(std::string value) : text_(std::move(value)) {}
  Parameter(std::string_view value) : text_(value) {}
  Parameter(const char* value) : text_(value) {}

  // For a bytea.
  static Parameter Binary(std::string_view bytes);

 private:
  friend class Connection;

  std::string_view type_;  // Empty if its place decides.
  std::optional<std::string> text_;
};

struct QueryResult {
  std::vector<std::string> columns;
  // Values in PostgreSQL's text form. A null is nothing.
  std::vector<std::vector<std::optional<std::string>>> rows;
  std::string tag;  // Such as "INSERT 0 1".
};

// A series of statements, which may span BEGIN and COMMIT. For one thread at a time. Destroying it
// rolls back an open transaction.
class Connection {
 public:
  Connection(Connection&& other) noexcept;
  Connection& operator=(Connection&& other) noexcept;
  ~Connection();

  // Outside BEGIN, all of `sql` is one transaction, which is durable on return. The result is that
  // of its last statement.
  QueryResult Execute(std::string_view sql, const std::vector<Parameter>& parameters = {});

 private:
  friend class Database;
  struct State;
  explicit Connection(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

// Its views are valid during the callback.
struct FeedMessage {
  std::string_view topic;
  std::string_view key;    // Empty for a truncate or a drop.
  std::string_view value;  // Empty where the envelope has none.

  // A resolved message has only a value.
  bool is_resolved() const { return topic.empty(); }
};

// A running feed. Destroying it stops the feed and waits for it, so the callback must not do that.
class Subscription {
 public:
  Subscription(Subscription&& other) noexcept;
  Subscription& operator=(Subscription&& other) noexcept;
  ~Subscription();

  // Asks the feed to end, from any thread. Called from the callback, no further message comes.
  void Stop();
  // Waits until the feed has finished or is stopped. Throws what made it fail, be that an exception
  // from the callback.
  void Wait();

 private:
  friend class Database;
  struct State;
  explicit Subscription(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

struct DatabaseOptions {
  // How long old versions of rows are kept, for a cursor or AS OF SYSTEM TIME. At least 100ms.
  std::chrono::milliseconds retention = std::chrono::hours(4);
  // Where file sinks may write. Empty for "files" in the database's directory.
  std::string files_dir;
};

// A state directory, the same as `tidemark serve` uses, with its background feeds running. For any
// number of threads. It closes once its copies, connections and subscriptions are all gone.
class Database {
 public:
  // Creates the directory if it is missing, and locks it.
  explicit Database(const std::string& directory, const DatabaseOptions& options = {});

  Connection Connect() const;
  // Runs `sql` on a connection of its own, so it must not leave a transaction open.
  QueryResult Execute(std::string_view sql, const std::vector<Parameter>& parameters = {}) const;

  // Starts a CREATE CHANGEFEED that has no INTO, and returns once it has started. The callback runs
  // on the feed's thread, and the feed waits for it. The feed keeps no state: to go on later, give
  // the last resolved timestamp as its cursor.
  [[nodiscard]] Subscription Subscribe(std::string_view statement,
                                       std::function<void(const FeedMessage&)> callback) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace tidemark
