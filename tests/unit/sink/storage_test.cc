#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "row/names.h"
#include "sink/registry.h"
#include "sink/storage/file_name.h"
#include "support/property.h"
#include "support/results.h"
#include "support/rows.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

using testing::EndsWith;
using testing::Pair;
using testing::StartsWith;

constexpr Timestamp kTime{1780000000250000000};
const TableVersion kOrders = MakeTable("orders", {"id"});
const SinkRun kRun{"9c41e07b5a2d36f8", 1, {"orders"}};

TEST(EscapeTopic, FollowsKafkasAlphabet) {
  EXPECT_EQ(EscapeTopic("9sales.Order-items_2"), "9sales.Order-items_2");
  EXPECT_EQ(EscapeTopic("a b/é"), "a_u0020_b_u002f__u00e9_");
  EXPECT_EQ(EscapeTopic("😀"), "_u0001f600_");
  EXPECT_EQ(EscapeTopic("."), "_u002e_");
  EXPECT_EQ(EscapeTopic(".."), "_u002e__u002e_");
  EXPECT_EQ(EscapeTopic("..."), "...");
}

TEST(EscapeTopic, EscapesTextThatLooksLikeAnEscape) {
  EXPECT_EQ(EscapeTopic("x_u2F_y"), "x_u005f__u0075__u0032__u0046__u005f_y");
  for (const char* name : {"_u2_", "_u123456789_", "_u20", "_user_"}) {
    EXPECT_EQ(EscapeTopic(name), name);
  }
}

TEST(FileNamer, WritesTheDocumentedNames) {
  FileNamer namer(PartitionFormat::kDaily, "", ".ndjson", kRun);
  EXPECT_EQ(namer.NextDataFile(kTime, kOrders),
            "2026-05-28/202605282026402500000000000000000-000000019c41e07b-1-1-00000000-orders-1"
            ".ndjson");
  EXPECT_EQ(namer.ResolvedFile(kTime), "2026-05-28/202605282026402500000000000000000.RESOLVED");
  EXPECT_EQ(
      namer.NextDataFile(kTime.Next(), MakeTable("a/b", {"id"}, 2, 26)),
      "2026-05-28/202605282026402500000000000000001-000000019c41e07b-1-1-00000001-a_u002f_b-1a"
      ".ndjson");
}

TEST(FileNamer, FollowsItsSettings) {
  EXPECT_THAT(
      FileNamer(PartitionFormat::kHourly, "p_", ".ndjson.gz", kRun).NextDataFile(kTime, kOrders),
      testing::AllOf(StartsWith("2026-05-28/20/2026"), EndsWith("-p_orders-1.ndjson.gz")));
  EXPECT_THAT(
      FileNamer(PartitionFormat::kFlat, "", ".ndjson.zst", kRun).NextDataFile(kTime, kOrders),
      testing::AllOf(StartsWith("20260528"), EndsWith(".ndjson.zst")));
}

TEST(FileNamer, LongTopicsFitAFileNameAndStayApart) {
  const auto name = [](const std::string& topic) {
    return FileNamer(PartitionFormat::kFlat, "", ".ndjson.zst", kRun)
        .NextDataFile(kTime, MakeTable(topic, {"id"}, 1, UINT32_MAX));
  };
  EXPECT_LE(name(std::string(63, ' ')).size(), 255);
  EXPECT_NE(name(std::string(62, ' ') + "a"), name(std::string(62, ' ') + "b"));
}

TEST(FileNamer, NamesSortInTheOrderOfWritingAcrossRestarts) {
  const TableVersion tables[] = {kOrders, MakeTable("accounts", {"id"}, 2, 17)};
  ForAll([&] {
    const auto format = static_cast<PartitionFormat>(Draw(0, 2));
    Timestamp bound = kTime;
    Texts names;
    SinkRun run = kRun;
    run.epoch = Draw(0, 300);
    for (int runs = Draw(1, 4); runs > 0; --runs, ++run.epoch) {
      FileNamer namer(format, "", ".ndjson", run);
      for (int steps = Draw(0, 20); steps > 0; --steps) {
        if (Draw(0, 5) < 5) {
          names.push_back(namer.NextDataFile(bound, tables[Draw(0, 1)]));
          continue;
        }
        const Timestamp frontier{bound.wall_nanos + Draw(0, 2) * 7'000'750'000'001,
                                 bound.logical + Draw(0, 12)};
        names.push_back(namer.ResolvedFile(frontier));
        bound = frontier.Next();
      }
    }
    const auto fall = std::ranges::adjacent_find(names, std::greater_equal());
    EXPECT_TRUE(fall == names.end()) << fall[0] << " is not before " << fall[1];
  });
}

Result<std::unique_ptr<Sink>> Open(const std::string& uri, Monitor* memory = nullptr,
                                   Monitor* disk = nullptr) {
  static Monitor unused(0);
  static const SpillDirectory kDirectory = SpillDirectory::Temporary();
  TM_ASSIGN(const SinkChoice choice, ChooseSink(uri));
  return choice.open(choice.uri,
                     {.spill = {memory != nullptr ? memory : &unused,
                                disk != nullptr ? disk : &unused, &kDirectory}},
                     {});
}

class FileSink : public testing::Test {
 protected:
  void Start(const std::string& query = "", size_t memory_bytes = 16 * kMiB,
             size_t disk_bytes = 0) {
    sink_.reset();
    sink_ = Must(Open("file://" + dir_.path() + query, &memory_.emplace(memory_bytes),
                      &disk_.emplace(disk_bytes)));
    Must(sink_->Start(kRun, {}));
    sink_->SetLowerBound(kTime);
  }

  void Emit(const TableVersion& table, const Texts& values) {
    MessageBatch batch;
    for (const std::string& value : values) AddMessage(batch, table, "[1]", value);
    Must(sink_->Emit(std::move(batch), {}));
  }

  Texts ContentsInNameOrder() const {
    Texts contents;
    for (const auto& file : dir_.Read()) contents.push_back(file.second);
    return contents;
  }

  const TempDir dir_;
  std::optional<Monitor> memory_;
  std::optional<Monitor> disk_;
  std::unique_ptr<Sink> sink_;
};

TEST_F(FileSink, ARunThatRepeatsAnEpochStopsAtAFileThatIsThere) {
  for (const bool is_first : {true, false}) {
    Start();
    Must(sink_->EmitResolved(kTime.Prev(), [](auto) { return std::string("marker"); }, {}));
    Emit(kOrders, {is_first ? "first" : "after a restore"});
    EXPECT_THAT(Said(sink_->Flush({})), HasSubstr(is_first ? "no error" : "is an older copy"));
  }
  EXPECT_THAT(ContentsInNameOrder(), ElementsAre("marker", "first\n"));
}

TEST_F(FileSink, AFlushPublishesOneFileForEachTopicWithRows) {
  const TableVersion items = MakeTable("items", {"id"}, 2);
  Start();
  Emit(kOrders, {"a"});
  Emit(items, {"b"});
  Emit(kOrders, {"c"});
  EXPECT_THAT(dir_.Read(), IsEmpty());
  Must(sink_->Flush({}));
  Must(sink_->Flush({}));
  EXPECT_THAT(dir_.Read(),
              testing::UnorderedElementsAre(Pair(EndsWith("-orders-1.ndjson"), "a\nc\n"),
                                            Pair(EndsWith("-items-1.ndjson"), "b\n")));
}

TEST_F(FileSink, RotatesAtTheFileSizeBetweenLines) {
  Start("?file_size=8B");
  Emit(kOrders, {"one", "two", "a long third", "four"});
  Must(sink_->Flush({}));
  EXPECT_THAT(ContentsInNameOrder(), ElementsAre("one\ntwo\n", "a long third\n", "four\n"));
}

TEST_F(FileSink, ANewTableVersionStartsALaterFile) {
  const TableVersion altered = MakeTable("orders", {"id", "item"}, 1, 2);
  Start();
  Emit(kOrders, {"old"});
  Emit(altered, {"new"});
  Must(sink_->Flush({}));
  EXPECT_THAT(dir_.Read(), ElementsAre(Pair(EndsWith("-orders-1.ndjson"), "old\n"),
                                       Pair(EndsWith("-orders-2.ndjson"), "new\n")));
}

TEST_F(FileSink, AMarkerSortsBetweenTheRowsAroundIt) {
  Start();
  Emit(kOrders, {"scanned"});
  Must(sink_->Flush({}));
  sink_->SetLowerBound(kTime.Next());
  Must(sink_->EmitResolved(kTime, [](auto) { return std::string("resolved"); }, {}));
  Emit(kOrders, {"changed"});
  Must(sink_->Flush({}));
  EXPECT_THAT(ContentsInNameOrder(), ElementsAre("scanned\n", "resolved", "changed\n"));
  EXPECT_TRUE(dir_.Read().contains("2026-05-28/202605282026402500000000000000000.RESOLVED"));
}

TEST_F(FileSink, ALargeFileAppearsWholeOrNotAtAll) {
  const std::string line(300'000, 'x');
  Start();
  Emit(kOrders, {line, line, "end"});
  Must(sink_->Flush({}));
  Emit(kOrders, {line, line});
  sink_.reset();
  EXPECT_TRUE(ContentsInNameOrder() == Texts{line + "\n" + line + "\nend\n"});
}

TEST_F(FileSink, PublishesEarlyRatherThanExceedItsMemory) {
  Start("", 600 * kKiB);
  Emit(kOrders, {std::string(200 * kKiB, 'x')});
  EXPECT_THAT(dir_.Read(), IsEmpty());
  EXPECT_GE(memory_->used_bytes(), 200 * kKiB);
  const TableVersion items = MakeTable("items", {"id"}, 2);
  Emit(items, {std::string(200 * kKiB, 'y')});
  EXPECT_EQ(dir_.Read().size(), 2);
  EXPECT_EQ(memory_->used_bytes(), 0);
}

TEST_F(FileSink, ManyTablesGetOneFileEachWhileTheDiskHasRoom) {
  std::vector<TableVersion> tables;
  tables.reserve(100);
  for (int id = 100; id < 200; ++id)
    tables.push_back(MakeTable(fmt::format("t{}", id), {"id"}, id));
  for (const size_t disk_bytes : {64 * kMiB, kMiB}) {
    std::filesystem::remove_all(dir_ / "2026-05-28");
    Start("", kMiB, disk_bytes);
    std::map<std::string, std::string> expected;
    for (int turn = 0; turn < 4000; ++turn) {
      // Every other row is of one table, which gets a draft.
      const TableVersion& table = tables[turn % 2 == 0 && turn > 1000 ? 7 : turn / 2 % 100];
      const std::string value = std::to_string(turn) + std::string(1000, 'x');
      Emit(table, {value});
      expected[table.topic] += value + "\n";
      ASSERT_LE(memory_->used_bytes(), kMiB);
    }
    Must(sink_->Flush({}));
    std::map<std::string, std::string> written;
    for (const auto& [name, contents] : dir_.Read())
      written[name.substr(name.size() - 13, 4)] += contents;
    EXPECT_TRUE(written == expected);
    EXPECT_EQ(dir_.Read().size() == tables.size(), disk_bytes > kMiB);
    EXPECT_EQ(disk_->used_bytes(), 0);
  }
}

TEST_F(FileSink, OpeningChangesNothingAndNamesThePlaceOneWay) {
  const std::string place = Must(Open("file://" + dir_ / "out"))->Destination();
  EXPECT_EQ(Must(Open("nodelocal://1" + dir_ / "x/../out/?file_size=1MB"))->Destination(), place);
  EXPECT_NE(Must(Open("file://" + dir_ / "out?partition_format=flat"))->Destination(), place);
  EXPECT_TRUE(std::filesystem::is_empty(dir_.path()));
}

TEST_F(FileSink, RefusesBadUris) {
  const std::string root = "file://" + dir_.path();
  EXPECT_THAT(Said(Open("file://relative/dir")), HasSubstr("three slashes"));
  EXPECT_THAT(Said(Open("fiel://" + dir_.path())), HasSubstr("did you mean file://?"));
  EXPECT_THAT(Said(Open(root + "?filesize=1MB")), HasSubstr("did you mean file_size?"));
  EXPECT_THAT(Said(Open(root + "?file_size=0")), HasSubstr("is not a size"));
  EXPECT_THAT(Said(Open(root + "?partition_format=weekly")),
              HasSubstr("daily, hourly, flat or table"));
}

}  // namespace
}  // namespace tidemark
