#include <fmt/format.h>

#include "base/checksum.h"
#include "cli/feed_state.h"
#include "feed/stored_format.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

const JobRecord kRecord{
    .feed_id = "9c41e07b5a2d36f8",
    .epoch = 4,
    .state = JobState::kCanceled,
    .error = "why",
    .released = true,
    .created = {1},
    .started = {2},
    .finished = {3},
    .modified = {4},
    .statement = "CREATE",
    .source = "shop",
    .destination = "file:///é",
    .targets = R"("Orders")",
    .fixed_options = {{"diff", "on"}},
    .tables = {{7, {{"shop", "public", "Orders"}}, "Orders"}},
    .checkpoint = {.start = {1780000000250000000},
                   .frontier = {1780000000250000001, 3},
                   .ahead = {{{"0/1/2/00000000", "0/1/2/00000080"}, {1780000000250000002}}},
                   .source_state = {{"lsn", "16/B374D848"}}}};

// Users have files like this one, so every later version must read it. Never edit it.
constexpr std::string_view kFormat1 =
    "tidemark-feed 1 56716bb7\n"
    R"({"checkpoint":{"ahead":[{"span":{"end":"0/1/2/00000080","start":"0/1/2/00000000"},"times)"
    R"(tamp":{"logical":0,"wall_nanos":1780000000250000002}}],"frontier":{"logical":3,"wall_nan)"
    R"(os":1780000000250000001},"source_state":{"lsn":"16/B374D848"},"start":{"logical":0,"wall)"
    R"(_nanos":1780000000250000000}},"created":{"logical":0,"wall_nanos":1},"destination":"file)"
    R"(:///é","epoch":4,"error":"why","feed_id":"9c41e07b5a2d36f8","finished":{"logical":0,"wal)"
    R"(l_nanos":3},"fixed_options":{"diff":"on"},"modified":{"logical":0,"wall_nanos":4},"relea)"
    R"(sed":true,"source":"shop","started":{"logical":0,"wall_nanos":2},"state":"canceled","sta)"
    R"(tement":"CREATE","tables":[{"id":7,"name":{"parts":["shop","public","Orders"]},"topic":")"
    R"(Orders"}],"targets":"\"Orders\""})"
    "\n";

TEST(Record, ReadsFormat1) { EXPECT_EQ(Must(ParseRecord(kFormat1)), kRecord); }

TEST(Record, ReadsWhatItWrites) {
  JobRecord odd{.epoch = UINT32_MAX, .checkpoint = {.start = {INT64_MAX, Timestamp::kLogicalMax}}};
  odd.checkpoint.source_state["a\nb"] = std::string("\"\\\0😀", 7);
  for (const JobRecord& record : {kRecord, JobRecord{}, odd}) {
    EXPECT_EQ(Must(ParseRecord(SerializeRecord(record))), record);
  }
}

TEST(Record, AnyFlippedBitIsDetected) {
  const std::string stored = SerializeRecord(kRecord);
  for (size_t bit = 0; bit < stored.size() * 8; ++bit) {
    std::string damaged = stored;
    damaged[bit / 8] ^= static_cast<char>(1 << bit % 8);
    EXPECT_FALSE(ParseRecord(damaged)) << damaged;
  }
}

TEST(Record, AnyCutOrAdditionIsDetected) {
  const std::string stored = SerializeRecord(kRecord);
  for (size_t size = 0; size < stored.size(); ++size) {
    EXPECT_THAT(Said(ParseRecord(stored.substr(0, size))), HasSubstr("damaged")) << size;
  }
  EXPECT_FALSE(ParseRecord(stored + "\n"));
}

TEST(Record, ANumberThatIsNotWholeIsDamage) {
  const auto stored = [](const std::string& logical) {
    const std::string body = R"({"frontier":{"wall_nanos":1,"logical":)" + logical + "}}\n";
    return fmt::format("tidemark-feed 1 {:08x}\n{}", Crc32(body), body);
  };
  EXPECT_EQ(Must(ParseStored<Checkpoint>(stored("2"))).frontier, (Timestamp{1, 2}));
  for (const char* logical : {"2.5", "1e300", "99999999999999999999"}) {
    EXPECT_THAT(Said(ParseStored<Checkpoint>(stored(logical))), HasSubstr("damaged")) << logical;
  }
}

TEST(Record, ANewerFormatIsRefusedAsSuch) {
  const Error error = ErrorOf(ParseRecord("tidemark-feed 99 with another header\n"));
  EXPECT_THAT(error.cause, HasSubstr("format 99"));
  EXPECT_THAT(error.remedy, HasSubstr("newer Tidemark"));
  EXPECT_EQ(error.retry, Retry::kNever);
}

TEST(StateDirectory, IsPrivateAndKeepsTheRecord) {
  const TempDir dir;
  const std::string path = dir / "parent/state/";
  Must(Must(cli::FeedState::Open(path))->store().Save(kRecord));
  EXPECT_EQ(ModeOf(path), 0700);

  const auto state = Must(cli::FeedState::Open(path));
  StateStore* store = &state->store();
  EXPECT_EQ(Must(store->Load()), kRecord);
  Must(store->Remove());
  EXPECT_EQ(Must(store->Load()), std::nullopt);
}

TEST(FileState, MovesAFrontierInPlaceAndReplacesTheFileForAllElse) {
  const TempDir dir;
  const auto store = MakeFileState(dir / "feed");
  JobRecord record = kRecord;
  Must(store->Save(record));
  std::filesystem::create_hard_link(dir / "feed", dir / "same");
  ++record.checkpoint.frontier.wall_nanos;
  Must(store->Save(record));
  EXPECT_EQ(Must(ParseRecord(Contents(dir / "same"))), record);

  const JobRecord before = record;
  record.targets = R"("Others")";
  Must(store->Save(record));
  EXPECT_EQ(Must(store->Load()), record);
  EXPECT_EQ(Must(ParseRecord(Contents(dir / "same"))), before);
}

TEST(StateDirectory, HasOneOwnerAtATime) {
  const TempDir dir;
  auto owner = Must(cli::FeedState::Open(dir / "state"));
  EXPECT_THAT(Said(cli::FeedState::Open(dir / "state")), HasSubstr("another process"));
  EXPECT_TRUE(owner->store().Save(kRecord));
  owner.reset();
  EXPECT_TRUE(cli::FeedState::Open(dir / "state"));
}

TEST(StateDirectory, IsRemovedOnlyIfItWasCreatedAndNeverUsed) {
  const TempDir dir;
  Must(cli::FeedState::Open(dir / "state"));
  Must(cli::FeedState::Open(dir.path()));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(StateDirectory, AnEmptyFileIsDamageAndNotANewFeed) {
  const TempDir dir;
  std::ofstream(dir / "feed").close();
  EXPECT_THAT(Said(Must(cli::FeedState::Open(dir.path()))->store().Load()),
              HasSubstr(dir / "feed: it is damaged"));
}

}  // namespace
}  // namespace tidemark
