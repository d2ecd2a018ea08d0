#include <thread>
#include <vector>

#include "base/file.h"
#include "base/wait.h"
#include "support/results.h"
#include "support/temp_dir.h"

namespace tidemark {
namespace {

TEST(Wait, AParentsStopEndsAChildsSleep) {
  const std::jthread sleeper([](const std::stop_token& parent) {
    const ChildStop child(parent);
    EXPECT_TRUE(ErrorOf(Sleep(std::chrono::hours(1), child.token())).stopped());
  });
}

TEST(StagedFile, AppearsWholeWhenPublished) {
  const TempDir dir;
  StagedFile file = Must(StagedFile::Create(dir.path(), "owner"));
  Must(file.Write("one "));
  Must(file.Write("two"));
  EXPECT_THAT(dir.Read(), IsEmpty());
  Must(file.Publish(dir / "out"));
  EXPECT_EQ(dir.Read(), (TempDir::Files{{"out", "one two"}}));
}

TEST(StagedFile, LeavesNothingIfNeverPublished) {
  const TempDir dir;
  Must(Must(StagedFile::Create(dir.path(), "owner")).Write("lost"));
  EXPECT_TRUE(std::filesystem::is_empty(dir.path()));
}

TEST(StagedFile, KeepsAFileThatIsThereAlready) {
  const TempDir dir;
  for (const char* text : {"first", "second"}) {
    StagedFile file = Must(StagedFile::Create(dir.path(), "owner"));
    Must(file.Write(text));
    Must(file.Publish(dir / "out"));
  }
  EXPECT_EQ(dir.Read(), (TempDir::Files{{"out", "first"}}));
}

TEST(StagedFile, RemovesOnlyItsOwnersLeftovers) {
  const TempDir dir;
  for (const char* name : {".me-1.tmp", ".meg-1.tmp", "me-1"}) std::ofstream(dir / name) << "x";
  StagedFile::RemoveLeftovers(dir.path(), "me");
  EXPECT_FALSE(std::filesystem::exists(dir / ".me-1.tmp"));
  EXPECT_TRUE(std::filesystem::exists(dir / ".meg-1.tmp"));
  EXPECT_TRUE(std::filesystem::exists(dir / "me-1"));
}

TEST(ReplaceFile, ReplacesTheWholeAndKeepsItPrivate) {
  const TempDir dir;
  EXPECT_EQ(Must(ReadFile(dir / "f")), std::nullopt);
  const std::string large(100'000, 'x');
  Must(ReplaceFile(dir / "f", large));
  EXPECT_EQ(Must(ReadFile(dir / "f")), large);
  Must(ReplaceFile(dir / "f", "short"));
  EXPECT_EQ(dir.Read(), (TempDir::Files{{"f", "short"}}));
  EXPECT_EQ(ModeOf(dir / "f"), 0600);

  Must(RemoveFile(dir / "f"));
  EXPECT_THAT(dir.Read(), IsEmpty());
  EXPECT_TRUE(RemoveFile(dir / "f"));
}

TEST(ReplaceFile, AFailureNamesThePath) {
  const TempDir dir;
  EXPECT_THAT(Said(ReplaceFile(dir / "missing/f", "x")), HasSubstr(dir / "missing/f"));
}

}  // namespace
}  // namespace tidemark
