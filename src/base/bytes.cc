#include "base/bytes.h"

#include <algorithm>

#include "base/error.h"

namespace tidemark {

void Bytes::Grow(size_t count) {
  constexpr size_t kCapacityMin = 256;
  capacity_ = std::max({size_ + count + 1, capacity_ * 2, kCapacityMin});
  void* allocated = std::realloc(data_, capacity_);
  TM_CHECK(allocated != nullptr);
  data_ = static_cast<char*>(allocated);
}

}  // namespace tidemark
