#pragma once

#include <algorithm>
#include <string_view>
#include <vector>

#include "base/bytes.h"

namespace tidemark {

// Keeps copies of short strings at stable addresses, until Clear. For one thread at a time.
class Arena {
 public:
  std::string_view Copy(std::string_view text) {
    if (blocks_.empty() || blocks_.back().capacity() - blocks_.back().size() <= text.size()) {
      blocks_.emplace_back().Room(std::max(text.size(), kBlockBytes));
    }
    Bytes& block = blocks_.back();
    block.Append(text);
    return block.view().substr(block.size() - text.size());
  }

  // Invalidates every copy, and keeps one block of memory for the next use.
  void Clear() {
    if (blocks_.empty()) return;
    blocks_.resize(1);
    blocks_.front().Clear();
  }

 private:
  static constexpr size_t kBlockBytes = size_t{64} * 1024;

  std::vector<Bytes> blocks_;
};

}  // namespace tidemark
