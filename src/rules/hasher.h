#pragma once

#include <array>
#include <memory>
#include <string_view>

namespace tidemark {

// HMAC-SHA-256 under one key. It allocates nothing for a value. For any number of threads.
class Hasher {
 public:
  using Digits = std::array<char, 64>;

  explicit Hasher(std::string_view key);

  // Returns the hash in hexadecimal, as a view of `digits`.
  std::string_view Hash(std::string_view text, Digits& digits) const;

 private:
  struct Pads;

  std::shared_ptr<const Pads> pads_;
};

}  // namespace tidemark
