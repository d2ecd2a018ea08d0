#include "job/state_store.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

const JobRecord kRecord{
    .feed_id = "9c41e07b5a2d36f8",
    .epoch = 4,
    .finished = true,
    .source = "shop",
    .destination = "file:///é",
    .targets = R"("Orders")",
    .fixed_options = {{"diff", "on"}},
    .checkpoint = {.start = {1780000000250000000},
                   .frontier = {1780000000250000001, 3},
                   .ahead = {{{"0/1/2/00000000", "0/1/2/00000080"}, {1780000000250000002}}},
                   .source_state = {{"lsn", "16/B374D848"}}}};

// Users have files like this one, so every later version must read it. Never edit it.
constexpr std::string_view kFormat1 =
    "tidemark-feed 1 72b27308\n"
    R"({"checkpoint":{"ahead":[{"span":{"end":"0/1/2/00000080","start":"0/1/2/00000000"},"times)"
    R"(tamp":{"logical":0,"wall_nanos":1780000000250000002}}],"frontier":{"logical":3,"wall_nan)"
    R"(os":1780000000250000001},"source_state":{"lsn":"16/B374D848"},"start":{"logical":0,"wall)"
    R"(_nanos":1780000000250000000}},"destination":"file:///é","epoch":4,"feed_id":"9c41e07b5a2)"
    R"(d36f8","finished":true,"fixed_options":{"diff":"on"},"source":"shop","targets":"\"Orders)"
    R"(\""})"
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

TEST(Record, ANewerFormatIsRefusedAsSuch) {
  const Error error = ErrorOf(ParseRecord("tidemark-feed 99 with another header\n"));
  EXPECT_THAT(error.cause, HasSubstr("format 99"));
  EXPECT_THAT(error.remedy, HasSubstr("newer Tidemark"));
  EXPECT_EQ(error.retry, Retry::kNever);
}

TEST(StateDirectory, IsPrivateAndKeepsTheRecord) {
  const TempDir dir;
  const std::string path = dir / "parent/state/";
  Must(Must(OpenStateDirectory(path))->Save(kRecord));
  EXPECT_EQ(ModeOf(path), 0700);

  const auto store = Must(OpenStateDirectory(path));
  EXPECT_EQ(Must(store->Load()), kRecord);
  Must(store->Remove());
  EXPECT_EQ(Must(store->Load()), std::nullopt);
}

TEST(StateDirectory, HasOneOwnerAtATime) {
  const TempDir dir;
  auto owner = Must(OpenStateDirectory(dir / "state"));
  EXPECT_THAT(Said(OpenStateDirectory(dir / "state")), HasSubstr("another process"));
  EXPECT_TRUE(owner->Save(kRecord));
  owner.reset();
  EXPECT_TRUE(OpenStateDirectory(dir / "state"));
}

TEST(StateDirectory, IsRemovedOnlyIfItWasCreatedAndNeverUsed) {
  const TempDir dir;
  Must(OpenStateDirectory(dir / "state"));
  Must(OpenStateDirectory(dir.path()));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(StateDirectory, AnEmptyFileIsDamageAndNotANewFeed) {
  const TempDir dir;
  std::ofstream(dir / "feed").close();
  EXPECT_THAT(Said(Must(OpenStateDirectory(dir.path()))->Load()),
              HasSubstr(dir / "feed: it is damaged"));
}

}  // namespace
}  // namespace tidemark
