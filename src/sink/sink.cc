#include "sink/sink.h"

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

std::string KeyLabel(std::string_view key, std::string_view packed_row) {
  if (packed_row.empty()) return Abbreviate(key, 200);
  return KeyLabel(RowReader().Unpack(packed_row));
}

}  // namespace tidemark
