// Keeps a table in the directory that it is given, and prints that table's feed.

#include <tidemark/tidemark.h>

#include <future>
#include <iostream>

namespace {

void Run(const char* directory) {
  const tidemark::Database database(directory);
  database.Execute("CREATE TABLE IF NOT EXISTS orders (id int PRIMARY KEY, item text)");

  std::promise<void> saw_delete;
  const tidemark::Subscription feed = database.Subscribe(
      "CREATE CHANGEFEED FOR orders WITH diff", [&](const tidemark::FeedMessage& message) {
        std::cout << message.topic << ' ' << message.key << ' ' << message.value << '\n';
        if (message.value.starts_with(R"({"after": null)")) saw_delete.set_value();
      });

  database.Execute("UPSERT INTO orders VALUES ($1, $2)", {7, "rope"});

  tidemark::Connection connection = database.Connect();
  connection.Execute("BEGIN");
  const tidemark::QueryResult found =
      connection.Execute("SELECT item FROM orders WHERE id = $1", {7});
  connection.Execute("UPDATE orders SET item = $1 WHERE id = $2", {"long " + *found.rows[0][0], 7});
  connection.Execute("COMMIT");

  database.Execute("DELETE FROM orders WHERE id = $1", {7});
  saw_delete.get_future().wait();
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: embed DIRECTORY\n";
    return 2;
  }
  try {
    Run(argv[1]);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
