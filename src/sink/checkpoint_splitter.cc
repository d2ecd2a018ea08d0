#include "sink/checkpoint_splitter.h"

#include "base/text.h"

namespace tidemark {

CheckpointSplitter::Parts CheckpointSplitter::Split(std::string_view checkpoint) {
  constexpr size_t kStartBytes = 512;
  // A sealed checkpoint has its rest on a third line.
  const size_t second_end = checkpoint.find('\n', checkpoint.find('\n') + 1);
  const bool has_own_rest = second_end < checkpoint.size() - 1;
  Parts parts;
  if (has_own_rest) {
    if (const std::string_view rest = checkpoint.substr(second_end); rest != rest_)
      parts.rest = rest_ = rest;
  } else if (rest_.empty() || !checkpoint.ends_with(rest_) ||
             checkpoint.size() - rest_.size() > 2 * kStartBytes) {
    parts.rest = rest_ = checkpoint.substr(OffsetOfCharacter(checkpoint, kStartBytes));
  }
  parts.start = checkpoint.substr(0, checkpoint.size() - rest_.size());
  return parts;
}

}  // namespace tidemark
