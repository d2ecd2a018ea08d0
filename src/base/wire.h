#pragma once

#include <endian.h>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace tidemark {

// Reads the big-endian fields of one message, whose bytes the caller keeps alive. A read past the
// end returns zero or an empty text, and makes ok() false.
class WireReader {
 public:
  explicit WireReader(std::string_view bytes) : rest_(bytes) {}

  bool ok() const { return ok_; }
  std::string_view rest() const { return rest_; }
  void Fail() {
    ok_ = false;
    rest_ = {};
  }

  std::string_view Take(size_t count) {
    if (count > rest_.size()) {
      Fail();
      return {};
    }
    const std::string_view taken(rest_.data(), count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <typename Integer>
  Integer Read() {
    uint64_t value = 0;
    const std::string_view bytes = Take(sizeof(Integer));
    if (!bytes.empty()) std::memcpy(&value, bytes.data(), sizeof(Integer));
    return static_cast<Integer>(be64toh(value) >> (64 - 8 * sizeof(Integer)));
  }

  // A string that ends with a zero byte.
  std::string_view String() {
    const std::string_view text = Take(rest_.find('\0'));
    Take(1);
    return text;
  }

 private:
  std::string_view rest_;
  bool ok_ = true;
};

template <typename Integer>
void AppendBigEndian(Integer value, std::string& out) {
  for (size_t left = sizeof(Integer); left > 0; --left) {
    out += static_cast<char>(static_cast<uint64_t>(value) >> (8 * (left - 1)));
  }
}

// Appends a 32-bit length for CloseLength to fill in, and returns its offset.
inline size_t OpenLength(std::string& out) {
  out.append(sizeof(uint32_t), '\0');
  return out.size() - sizeof(uint32_t);
}

// Sets the length at offset `at` to the number of bytes that follow the length, plus `extra`.
inline void CloseLength(size_t at, std::string& out, size_t extra = 0) {
  const size_t length = out.size() - at - sizeof(uint32_t) + extra;
  for (size_t byte = 0; byte < sizeof(uint32_t); ++byte) {
    out[at + byte] = static_cast<char>(length >> (24 - 8 * byte));
  }
}

}  // namespace tidemark
