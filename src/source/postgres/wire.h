#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace tidemark::pg {

// Reads the big-endian fields of one message. Past the end it gives zeros and is no longer ok().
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
    for (const char byte : Take(sizeof(Integer))) value = value << 8 | static_cast<uint8_t>(byte);
    return static_cast<Integer>(value);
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

}  // namespace tidemark::pg
