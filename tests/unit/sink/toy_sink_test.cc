// All that a new sink needs: a class, and a row in the registry. No other file knows of this one.

#include <condition_variable>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "sink/registry.h"
#include "support/results.h"
#include "support/temp_dir.h"
#include "tidemark/tidemark.h"

namespace tidemark {
namespace {

// What consumers of the toy sink have seen.
struct ToyOutput {
  std::mutex mutex;
  std::condition_variable changed;
  std::vector<std::string> values;
  std::string place;
} toy_output;

class ToySink final : public Sink {
 public:
  explicit ToySink(std::string place) : place_(std::move(place)) {}

  std::string Destination() const override { return place_; }
  Status Start(const SinkRun& /*run*/, const std::stop_token& /*stop*/) override { return {}; }

  Status Emit(MessageBatch batch, const std::stop_token& /*stop*/) override {
    for (const Message& message : batch.messages) held_.emplace_back(batch.Value(message));
    return {};
  }

  Status Flush(const std::stop_token& /*stop*/) override {
    const std::lock_guard lock(toy_output.mutex);
    for (std::string& value : std::exchange(held_, {}))
      toy_output.values.push_back(std::move(value));
    toy_output.place = place_;
    toy_output.changed.notify_all();
    return {};
  }

  Status EmitResolved(Timestamp /*resolved*/, const ResolvedMessage& message_for,
                      const std::stop_token& stop) override {
    TM_ASSIGN(held_.emplace_back(), message_for(""));
    return Flush(stop);
  }

 private:
  const std::string place_;
  std::vector<std::string> held_;
};

constexpr SinkKind kToy{
    .schemes = "toy",
    .mode = "",
    .traits = {.name = "toys",
               .takes = SinkTraits::Takes::kMessages,
               .keeps_output = true,
               .keeps_checkpoints = false,
               .can_be_fenced = false,
               .keeps_order = true,
               .holds_until_flush = true,
               .keys = SinkTraits::Keys::kInValue,
               .carries_topics = false,
               .avro = SinkTraits::Avro::kNever,
               .takes_parquet = false,
               .enriched_label = "",
               .options = "",
               .checkpoint_interval = std::chrono::milliseconds(10),
               .has_secret_address = false},
    .open = [](const Uri& uri, const SinkContext&, const std::stop_token&)
        -> Result<std::unique_ptr<Sink>> { return std::make_unique<ToySink>(uri.path); },
    .locate = [](const Uri& uri) { return SinkAddress{.exclusive_place = uri.path}; },
    .confine =
        [](Uri& uri, const SinkContext&, const std::string& files_dir) {
          uri.path.insert(0, files_dir);
          return Status();
        },
    .guard_credentials = nullptr,
    .read_messages = nullptr,
    .read_tables = nullptr,
    .read_snapshots = nullptr};

class Toy : public testing::Test {
 protected:
  Toy() {
    SinkRegistry().push_back(kToy);
    database_.emplace(directory_.path(), DatabaseOptions{.files_dir = "/toys"});
    database_->Execute("CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (7)");
  }
  ~Toy() override {
    database_.reset();
    SinkRegistry().pop_back();
    toy_output.values.clear();
  }

  // Returns the cause of the statement's error.
  std::string Create(const std::string& rest) {
    try {
      database_->Execute("CREATE CHANGEFEED FOR t INTO " + rest);
      return "";
    } catch (const DatabaseError& error) {
      return error.what();
    }
  }

  TempDir directory_;
  std::optional<Database> database_;
};

TEST_F(Toy, AJobWritesToItAsItsTraitsAsk) {
  ASSERT_EQ(Create("'toy:///box' WITH resolved"), "");
  std::unique_lock lock(toy_output.mutex);
  toy_output.changed.wait(lock, [] { return toy_output.values.size() >= 2; });
  EXPECT_EQ(toy_output.values[0], R"({"after": {"id": 7}, "key": [7], "topic": "t"})");
  EXPECT_THAT(toy_output.values[1], HasSubstr("resolved"));
  EXPECT_EQ(toy_output.place, "/toys/box") << "it is confined";
}

TEST_F(Toy, WhatItsTraitsRuleOutIsRefused) {
  EXPECT_THAT(Create("'toy:///box' WITH envelope=row"), HasSubstr("toys hold values alone"));
  EXPECT_THAT(Create("'toy:///box' WITH format=avro"), HasSubstr("toys can take only text"));
  EXPECT_THAT(Create("'toy:///box' WITH envelope=enriched"), HasSubstr("toys do not take"));
  EXPECT_THAT(Create("'toy:///box' WITH compression=gzip"), HasSubstr("sinks only"));
  EXPECT_THAT(Create("'tyo:///box'"), HasSubstr("there is no tyo:// sink"));
  ASSERT_EQ(Create("'toy:///box'"), "");
  EXPECT_THAT(Create("'toy:///box'"), HasSubstr("job 1 writes to the same"));
}

}  // namespace
}  // namespace tidemark
