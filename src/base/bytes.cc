#include "base/bytes.h"

#include <algorithm>
#include <new>

namespace tidemark {

void Bytes::Grow(size_t count) {
  constexpr size_t kCapacityMin = 256;
  const size_t capacity = std::max({size_ + count + 1, capacity_ * 2, kCapacityMin});
  void* allocated = std::realloc(data_, capacity);
  if (allocated == nullptr) throw std::bad_alloc();
  capacity_ = capacity;
  data_ = static_cast<char*>(allocated);
}

}  // namespace tidemark
