#include "feed/seal.h"

#include <gmock/gmock.h>

#include "feed/stored_format.h"
#include "support/results.h"

namespace tidemark {
namespace {

std::string StoredCheckpoint(uint64_t commits) {
  return FrameStored(
      Checkpoint{.source_state = {{"key", std::string(5000, 'x') + "ann"}}, .commits = commits});
}

TEST(Seal, OnlyItsKeyOpensACheckpoint) {
  const std::string key = MakeSealKey();
  const std::string sealed = Sealer(key).Seal(StoredCheckpoint(1));
  EXPECT_THAT(sealed, testing::Not(testing::HasSubstr("xxxann")));
  EXPECT_EQ(Must(Unseal(key, sealed)), StoredCheckpoint(1));
  EXPECT_THAT(ErrorOf(Unseal(MakeSealKey(), sealed)).cause, testing::HasSubstr("is sealed"));
  EXPECT_EQ(Must(Unseal(key, StoredCheckpoint(1))), StoredCheckpoint(1));
}

TEST(Seal, ASinkWritesAnUnchangedRestOnce) {
  Sealer sealer("key");
  CheckpointSplitter splitter;
  const std::string rest(splitter.Split(sealer.Seal(StoredCheckpoint(9))).rest.value_or(""));
  const std::string next = sealer.Seal(StoredCheckpoint(10));
  const CheckpointSplitter::Parts parts = splitter.Split(next);
  EXPECT_FALSE(parts.rest);
  EXPECT_LT(parts.start.size(), 1000U);
  EXPECT_EQ(Must(Unseal("key", std::string(parts.start) + rest)), StoredCheckpoint(10));
}

}  // namespace
}  // namespace tidemark
