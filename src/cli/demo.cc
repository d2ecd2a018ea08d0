#include <unistd.h>

#include <array>
#include <cerrno>
#include <filesystem>

#include "base/log.h"
#include "base/text.h"
#include "cli/foreground.h"
#include "server/server.h"
#include "server/session.h"
#include "sql/parser.h"

namespace tidemark::cli {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kSchema = R"(
  CREATE TABLE orders (
    id serial PRIMARY KEY,
    item text NOT NULL,
    price numeric(8, 2) NOT NULL,
    status text NOT NULL DEFAULT 'placed');
  CREATE TABLE stock (item text PRIMARY KEY, count int NOT NULL);
  INSERT INTO stock VALUES ('lantern', 40), ('net', 25), ('rope', 120))";

constexpr std::string_view kFeed =
    "CREATE CHANGEFEED FOR orders, stock WITH updated, resolved='2s'";

// The shop sells something, ships it, and then clears the order away.
std::string StepOfShop(size_t step) {
  constexpr std::array kGoods{std::pair{"rope", "12.50"}, std::pair{"lantern", "34.00"},
                              std::pair{"net", "19.95"}};
  if (step % 3 == 1) return "UPDATE orders SET status = 'shipped' WHERE status = 'placed'";
  if (step % 3 == 2) return "DELETE FROM orders WHERE status = 'shipped'";
  const auto& [item, price] = kGoods[step / 3 % kGoods.size()];
  return fmt::format(
      "INSERT INTO orders (item, price) VALUES ('{0}', {1});"
      "UPDATE stock SET count = CASE count WHEN 0 THEN 100 ELSE count - 1 END WHERE item = '{0}'",
      item, price);
}

Status RunScript(server::Instance& instance, std::string_view script, const std::stop_token& stop) {
  server::Session session(instance);
  server::Discard client;
  TM_ASSIGN(const auto statements, sql::ParseScript(script));
  for (const sql::ast::Statement& statement : statements) {
    TM_TRY(session.Execute(
        {.statement = statement, .is_last = false, .client = client, .stop = stop}));
  }
  return session.Sync(stop);
}

void KeepShop(server::Instance& instance, const std::stop_token& stop) {
  for (size_t step = 0; Sleep(700ms, stop); ++step) {
    const Status done = RunScript(instance, StepOfShop(step), stop);
    if (!done && !done.error().stopped()) LogWarning(done.error().In("the shop"));
  }
}

Result<Duration> DurationOf(const std::string& text) {
  if (text.empty()) return isatty(STDOUT_FILENO) != 0 ? kForever : 8s;
  const auto duration = ParseDuration(IsDigit(text.back()) ? text + "s" : text);
  return duration ? duration : duration.error().In("--duration");
}

Result<JobEnd> Show(const std::string& state, Duration duration, const std::stop_token& parent) {
  ChildStop stop(parent);
  auto listener = server::Listener::Bind(Arguments().listen);
  if (!listener) listener = server::Listener::Bind("127.0.0.1:0");
  if (!listener) return listener.error();
  TM_TRY(listener->Listen());
  TM_ASSIGN(const auto instance, server::Instance::Open({state}, stop.token()));
  TM_TRY(RunScript(*instance, kSchema, {}));
  server::ServerOptions options;
  TM_ASSIGN(options.login.password, server::WatchPassword(nullptr, state));
  TM_ASSIGN(const CreateChangefeed feed, ParseCreateChangefeed(kFeed));
  TM_ASSIGN(const SinkChoice sink, ChooseSink({}));

  fmt::print(stderr, "Join in from another terminal:\n  {}\nThis is {}\n",
             server::PsqlCommand(*listener, state), kFeed);
  server::Server sql_server(*instance, std::move(options));
  const std::jthread serving([&] { sql_server.Run(*listener, stop.token()); });
  const std::jthread shop([&] { KeepShop(*instance, stop.token()); });
  const std::jthread timer([&] {
    if (Sleep(duration, stop.token())) stop.Stop();
  });
  JobEnd end = instance->Stream(feed, sink, nullptr, stop.token());
  stop.Stop();
  return end;
}

}  // namespace

ExitStatus Demo(const Arguments& arguments, const std::stop_token& stop) {
  const auto duration = DurationOf(arguments.duration);
  if (!duration) return Report(duration.error(), kExitRefused);
  std::error_code ignored;
  std::string state = std::filesystem::temp_directory_path(ignored) / "tidemark-demo-XXXXXX";
  if (mkdtemp(state.data()) == nullptr) {
    return Report(SystemError("cannot create a temporary directory", errno), kExitRefused);
  }
  const Result<JobEnd> end = Show(state, *duration, stop);
  std::filesystem::remove_all(state, ignored);
  return end ? Conclude(*end, {}, false) : Report(end.error(), kExitRefused);
}

}  // namespace tidemark::cli
