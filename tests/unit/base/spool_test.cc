

#include <algorithm>

#include <random>

#include "base/sorter.h"
#include "support/property.h"
#include "support/space.h"

namespace tidemark {
namespace {

std::string Noise(size_t size, unsigned seed = 1) {
  std::minstd_rand dice(seed);
  std::string bytes(size, '\0');
  for (char& byte : bytes) byte = static_cast<char>(dice());
  return bytes;
}

TEST(Spool, ReadsBackAnyRangeFromMemoryOrDisk) {
  const std::string noise = Noise(3 * kMiB);
  ForAll([&] {
    TestSpace space(Draw(0, 4) * 100 * kKiB);
    Spool spool(space);
    Spool::Reader reader(spool);
    for (int step = Draw(1, 12); step > 0; --step) {
      const int size = Draw(0, 11) == 11 ? 1'200'000 : Draw(1, 70'000);
      Must(spool.Append(std::string_view(noise).substr(spool.size(), size)));
      EXPECT_LE(space.memory.used_bytes(), std::max(space.memory.limit_bytes(), 64 * kKiB));
      const int first = Draw(0, static_cast<int>(spool.size()) - 1);
      const int count = Draw(0, static_cast<int>(spool.size()) - first);
      ASSERT_TRUE(Must(reader.Read(first, count)) == std::string_view(noise).substr(first, count));
    }
  });
}

TEST(Spool, ChargesItsFileAndRemovesIt) {
  TestSpace space(0);
  {
    Spool spool(space);
    Must(spool.Append(Noise(200 * kKiB)));
    const std::string path = space.Files().at(0);
    EXPECT_EQ(space.disk.used_bytes(), std::filesystem::file_size(path));
    EXPECT_EQ(ModeOf(path), 0600);
  }
  EXPECT_THAT(space.Files(), IsEmpty());
  EXPECT_EQ(space.disk.used_bytes() + space.memory.used_bytes(), 0);
}

TEST(Spool, DetectsAndNamesAFileThatIsChangedOrCut) {
  for (const bool cuts : {false, true}) {
    TestSpace space(0);
    Spool spool(space);
    Must(spool.Append(Noise(200 * kKiB)));
    const std::string path = space.Files().at(0);
    cuts ? std::filesystem::resize_file(path, 40'000) : FlipByte(path, 40'000);
    Spool::Reader reader(spool);
    EXPECT_TRUE(reader.Read(0, 30'000));
    const Error error = ErrorOf(reader.Read(0, 100'000));
    EXPECT_THAT(error.cause, HasSubstr(path + " is damaged"));
    EXPECT_EQ(error.retry, Retry::kWithBackoff);
  }
}

TEST(Spool, KeepsWhatItCannotWriteUntilThereIsRoom) {
  TestSpace space(0, kMiB);
  Reservation others(space.disk);
  others.Resize(kMiB - 100 * kKiB);
  const std::string noise = Noise(500 * kKiB);
  Monitor own(space.disk, kMiB);
  Spool spool({&space.memory, &own, &space.directory});
  EXPECT_EQ(ErrorOf(spool.Append(noise)).kind, ErrorKind::kDiskFull);
  EXPECT_GT(space.memory.used_bytes(), 400 * kKiB);
  EXPECT_FALSE(spool.Settle());
  others.Resize(0);
  Must(spool.Settle());
  EXPECT_LE(space.memory.used_bytes(), 64 * kKiB);
  EXPECT_TRUE(Must(Spool::Reader(spool).Read(0, noise.size())) == noise);
}

TEST(SpillDirectory, ClearsWhatACrashHasLeftAndNothingElse) {
  const TempDir state;
  std::filesystem::create_directory(state / "spill");
  for (const char* name : {"spill/tidemark-1.spill", "spill/notes"}) std::ofstream(state / name);
  SpillDirectory::InState(state.path());
  EXPECT_EQ(state.Read(), (TempDir::Files{{"spill/notes", ""}}));
}

// The smallest budget makes more runs than are merged at once.
TEST(Sorter, SortsWithAnyBudget) {
  std::vector<std::string> records;
  for (unsigned seed = 1; seed < 6000; ++seed) {
    records.push_back(std::string(seed % 12, '\0') + Noise(seed % 3 * 900, seed % 5000 + 1));
  }
  std::vector<std::string> expected = records;
  std::ranges::sort(expected);
  for (const size_t memory_bytes : {size_t{0}, kMiB, 64 * kMiB}) {
    TestSpace space(memory_bytes);
    Sorter sorter(space, {});
    for (const std::string& record : records) {
      Must(sorter.Add(record));
      ASSERT_LE(space.memory.used_bytes(), memory_bytes + 256 * kKiB);
    }
    Must(sorter.Finish());
    std::vector<std::string> sorted;
    while (const auto record = Must(sorter.Next())) sorted.emplace_back(*record);
    EXPECT_TRUE(sorted == expected) << memory_bytes;
    EXPECT_EQ(space.Files().size(), memory_bytes <= kMiB ? 1 : 0);
  }
}

}  // namespace
}  // namespace tidemark
