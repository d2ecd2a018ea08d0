#include "sink/checkpoint_splitter.h"

#include "base/text.h"

namespace tidemark {

CheckpointSplitter::Parts CheckpointSplitter::Split(std::string_view checkpoint) {
  constexpr size_t kStartBytes = 512;
  Parts parts;
  if (rest_.empty() || !checkpoint.ends_with(rest_) ||
      checkpoint.size() - rest_.size() > 2 * kStartBytes) {
    parts.rest = rest_ = checkpoint.substr(OffsetOfCharacter(checkpoint, kStartBytes));
  }
  parts.start = checkpoint.substr(0, checkpoint.size() - rest_.size());
  return parts;
}

}  // namespace tidemark
