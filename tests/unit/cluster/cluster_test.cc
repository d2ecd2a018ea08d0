#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "cluster/placement.h"
#include "cluster/value_codec.h"
#include "job/shard/resolver.h"
#include "support/results.h"

namespace tidemark::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

ClusterState::Job Running(uint32_t shards = 1) {
  return {{.is_running = true, .is_created = true, .shards = shards}};
}

ClusterState WithWorkers(const std::vector<std::string>& ids, uint32_t shards = 3) {
  ClusterState cluster;
  for (const std::string& id : ids) cluster.workers[id].shards = shards;
  return cluster;
}

std::vector<std::string> Workers(const ClusterState& cluster) {
  std::vector<std::string> workers;
  for (const auto& [unit, worker] : Place(cluster)) workers.push_back(worker);
  return workers;
}

TEST(Placement, SpreadsTheShardsOfEachFeed) {
  ClusterState cluster = WithWorkers({"a", "b", "c"});
  cluster.jobs = {{1, Running(3)}, {2, Running(3)}};
  EXPECT_THAT(Workers(cluster), ElementsAre("a", "b", "c", "a", "b", "c"));
}

TEST(Placement, MovesOnlyWhatEvensTheLoad) {
  ClusterState cluster = WithWorkers({"a", "b"});
  cluster.jobs = {{1, Running()}, {2, Running()}, {3, Running()}};
  for (const auto& [id, job] : cluster.jobs) cluster.claims[{id, 0}] = {"a"};
  EXPECT_THAT(Workers(cluster), ElementsAre("a", "a", "b"));
  cluster.jobs[3].is_scan = true;
  cluster.jobs[2].is_created = false;
  EXPECT_THAT(Workers(cluster), ElementsAre("b", "a", "a"));
  EXPECT_EQ(WorkerForNewJob(cluster), "b");
}

TEST(Placement, GivesAJobAtRestAnOwnerAndNoMore) {
  ClusterState cluster = WithWorkers({"a"});
  cluster.jobs = {{1, Running(3)}, {2, Running(3)}};
  cluster.jobs[1].is_running = false;
  cluster.jobs[2].released = true;
  EXPECT_THAT(Workers(cluster), ElementsAre("a"));
}

TEST(Placement, PassesByAWorkerThatLacksAShard) {
  ClusterState cluster = WithWorkers({"a"}, 1);
  cluster.jobs = {{1, Running(2)}};
  cluster.claims[{1, 0}] = {"a"};
  EXPECT_THAT(Workers(cluster), ElementsAre("", ""));
  cluster.workers["b"].shards = 2;
  EXPECT_THAT(Workers(cluster), ElementsAre("b", "b"));
  EXPECT_EQ(WorkerForNewJob(cluster), "b");
}

// The workers act one at a time, in any order.
TEST(Placement, ComesToRestEvenlyFromAnyStart) {
  for (unsigned seed = 0; seed < 300; ++seed) {
    std::minstd_rand dice(seed + 1);
    std::vector<std::string> ids(1 + dice() % 5);
    for (char name = 'a'; std::string & id : ids) id = name++;
    ClusterState cluster = WithWorkers(ids);
    for (int64_t job = 1 + static_cast<int64_t>(dice() % 12); job > 0; --job)
      cluster.jobs[job] = Running(1 + dice() % 3);
    const Placement units = Place(cluster);
    for (const auto& [unit, worker] : units) cluster.claims[unit] = {ids[dice() % ids.size() / 2]};
    for (size_t steps = 0;; ++steps) {
      ASSERT_LE(steps, 2 * units.size()) << "seed " << seed;
      Placement due = Place(cluster);
      std::erase_if(due, [&](const auto& place) {
        return cluster.claims.contains(place.first) &&
               cluster.claims[place.first].worker == place.second;
      });
      if (due.empty()) break;
      const auto& [unit, worker] =
          *std::next(due.begin(), static_cast<ptrdiff_t>(dice() % due.size()));
      if (cluster.claims.erase(unit) == 0) cluster.claims[unit] = {worker};
    }
    const std::vector<std::string> placed = Workers(cluster);
    std::vector<ptrdiff_t> loads(ids.size());
    std::ranges::transform(ids, loads.begin(),
                           [&](const std::string& id) { return std::ranges::count(placed, id); });
    ASSERT_LE(std::ranges::max(loads) - std::ranges::min(loads), 1) << "seed " << seed;
  }
}

TEST(ValueCodec, HidesAValueAndNoticesAnyChange) {
  const ValueCodec codec("one key");
  const std::string encoded = codec.Encode("place", "hunter2");
  EXPECT_EQ(Must(codec.Decode("place", encoded)), "hunter2");
  EXPECT_NE(encoded, codec.Encode("place", "hunter2"));
  EXPECT_FALSE(ValueCodec("").Decode("place", "z" + encoded.substr(1)));
  EXPECT_THAT(Said(ValueCodec("another").Decode("place", encoded)), HasSubstr("another key"));
  EXPECT_FALSE(codec.Decode("elsewhere", encoded));
  for (size_t at = 0; at < encoded.size(); ++at) {
    std::string changed = encoded;
    changed[at] ^= 1;
    EXPECT_FALSE(codec.Decode("place", changed)) << at;
    EXPECT_FALSE(codec.Decode("place", encoded.substr(0, at))) << at;
  }
}

TEST(ValueCodec, OnlyCompressesWithoutAKey) {
  const ValueCodec codec("");
  for (const std::string& value : {std::string(), std::string(100'000, 'x')}) {
    const std::string encoded = codec.Encode("place", value);
    EXPECT_LT(encoded.size(), 1000);
    EXPECT_EQ(Must(codec.Decode("place", encoded)), value);
    EXPECT_FALSE(codec.Decode("place", encoded.substr(0, encoded.size() - 1)));
    EXPECT_THAT(Said(ValueCodec("a key").Decode("place", encoded)), HasSubstr("without a key"));
  }
}

TEST(ClusterConfig, ReadsAUri) {
  const Config config =
      Must(Config::Parse("etcd://me:p%40:ss@a:1,[::1]:2/shop?tls_enabled=true", {}));
  EXPECT_THAT(config.endpoints, ElementsAre("a:1", "[::1]:2"));
  EXPECT_EQ(config.secrets.Get()->user + " " + config.secrets.Get()->password + " " + config.name,
            "me p@:ss shop");
  EXPECT_TRUE(config.uses_tls);
}

TEST(ClusterConfig, RefusesMistakesWithoutQuotingAPassword) {
  for (const char* uri :
       {"a:1/shop", "http://a:1/shop", "etcd://a:1", "etcd://a/shop", "etcd:///shop",
        "etcd://a:1/a/b", "etcd://a:1,/shop", "etcd://me@a:1/shop", "etcd://me:hunter2/x@a:1/shop",
        "etcd://a:1/shop?tls=true", "etcd://a:1/shop?insecure_tls_skip_verify=true"}) {
    const auto config = Config::Parse(uri, {});
    ASSERT_FALSE(config) << uri;
    EXPECT_THAT(Said(config), Not(HasSubstr("hunter2")));
  }
}

TEST(ClusterValues, AnAnswerKeepsItsErrorAndIsNoRequest) {
  const std::string text = Serialize(
      Answer{.error = Error{"cause", "remedy", Retry::kNever, ErrorKind::kFault, "42704"}});
  EXPECT_FALSE(Parse<Request>(text));
  EXPECT_FALSE(Parse<Answer>(Serialize(Request())));
  const Error error = Parse<Answer>(text).value().error.value();
  EXPECT_EQ(error.ToString(), "cause; remedy");
  EXPECT_EQ(error.sqlstate, "42704");
  EXPECT_EQ(error.retry, Retry::kNever);
}

ShardView ShardAt(int64_t scanned, int64_t frontier) {
  return {std::make_shared<JobRecord>(
      JobRecord{.checkpoint = {.frontier = {frontier}}, .scanned = {scanned}})};
}

TEST(ResolvedOver, IsTheLowestFrontierOnceThatTakesInEveryScan) {
  EXPECT_EQ(ResolvedOver(std::vector{ShardAt(1, 9), ShardAt(5, 7)}, false), Timestamp{7});
  EXPECT_EQ(ResolvedOver(std::vector{ShardAt(1, 4), ShardAt(5, 7)}, false), Timestamp{});
  EXPECT_EQ(ResolvedOver(std::vector{ShardAt(1, 4), ShardView()}, false), Timestamp{});
  EXPECT_EQ(ResolvedOver(std::vector{ShardAt(1, 4), ShardAt(5, 7)}, true), Timestamp{7});
}

}  // namespace
}  // namespace tidemark::cluster
