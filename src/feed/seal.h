#pragma once

#include <string>
#include <string_view>

#include "base/error.h"
#include "sink/checkpoint_splitter.h"

// A checkpoint can hold keys of rows, partitions' bounds and the text of filters. So the copy that
// a sink keeps for a feed with rules is encrypted, with a key that only the job's record has.
namespace tidemark {

// Seals one checkpoint after another. The part after a checkpoint's start is sealed anew only when
// it has changed, so that its sink need not write it again. For one thread.
class Sealer {
 public:
  // With an empty `key`, it leaves each checkpoint as it is.
  explicit Sealer(std::string key) : key_(std::move(key)) {}

  // `stored` is from FrameStored, and so is the result.
  std::string Seal(std::string stored);

 private:
  const std::string key_;
  CheckpointSplitter splitter_;
  std::string rest_;
};

std::string MakeSealKey();
// Decrypts a sealed checkpoint. One that is not sealed is returned unchanged.
Result<std::string> Unseal(const std::string& key, std::string stored);

}  // namespace tidemark
