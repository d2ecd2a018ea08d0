#pragma once

#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string_view>
#include <utility>

namespace tidemark {

// Copies `text` to `to`, and returns the end of the copy. Short texts are copied inline, since most
// cells and labels are too short to pay for a call of memcpy.
inline char* CopyBytes(std::string_view text, char* to) {
  const char* from = text.data();
  const size_t size = text.size();
  const auto copy_both_ends = [&]<size_t kSize>() {
    std::memcpy(to, from, kSize);
    std::memcpy(to + size - kSize, from + size - kSize, kSize);
  };
  if (size > 32) {
    std::memcpy(to, from, size);
  } else if (size >= 16) {
    copy_both_ends.operator()<16>();
  } else if (size >= 8) {
    copy_both_ends.operator()<8>();
  } else if (size >= 4) {
    copy_both_ends.operator()<4>();
  } else if (size > 0) {
    to[0] = from[0];
    to[size / 2] = from[size / 2];
    to[size - 1] = from[size - 1];
  }
  return to + size;
}

// A growable buffer of bytes. Unlike std::string it never zeroes new room, appends inline, and
// grows with realloc, so that a large buffer is not held twice. For one thread at a time. Growing
// invalidates views, and throws std::bad_alloc if memory runs out.
class Bytes {
 public:
  Bytes() = default;
  Bytes(Bytes&& other) noexcept { Swap(other); }
  Bytes& operator=(Bytes&& other) noexcept {
    Swap(other);
    return *this;
  }
  ~Bytes() { std::free(data_); }

  char* data() { return data_; }
  size_t size() const { return size_; }
  size_t capacity() const { return capacity_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {data_, size_}; }

  // Room for `count` more bytes, to be filled and then claimed with Advance.
  char* Room(size_t count) {
    if (count >= capacity_ - size_) Grow(count);
    return data_ + size_;
  }
  void Advance(size_t count) { size_ += count; }

  void Append(std::string_view text) {
    if (text.empty()) return;
    std::memcpy(Room(text.size()), text.data(), text.size());
    size_ += text.size();
  }
  void Append(char c) {
    *Room(1) = c;
    ++size_;
  }

  void Truncate(size_t size) { size_ = size; }
  void Clear() { size_ = 0; }

 private:
  void Grow(size_t count);
  void Swap(Bytes& other) noexcept {
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
    std::swap(capacity_, other.capacity_);
  }

  char* data_ = nullptr;
  size_t size_ = 0;
  size_t capacity_ = 0;
};

}  // namespace tidemark
