#include "rules/hasher.h"

#include <openssl/sha.h>

#include <algorithm>
#include <cstdint>

// OpenSSL's own HMAC allocates for each message. Only its older SHA-256 has a state that is copied
// by assignment.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

namespace tidemark {

// The states after the two padded keys of RFC 2104.
struct Hasher::Pads {
  SHA256_CTX inner;
  SHA256_CTX outer;
};

Hasher::Hasher(std::string_view key) {
  std::array<uint8_t, SHA256_CBLOCK> block{};
  if (key.size() > block.size()) {
    SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(), block.data());
  } else {
    std::ranges::copy(key, block.begin());
  }
  const auto state_after = [&](uint8_t pad) {
    auto padded = block;
    for (uint8_t& byte : padded) byte ^= pad;
    SHA256_CTX state;
    SHA256_Init(&state);
    SHA256_Update(&state, padded.data(), padded.size());
    return state;
  };
  pads_ = std::make_shared<const Pads>(Pads{state_after(0x36), state_after(0x5C)});
}

std::string_view Hasher::Hash(std::string_view text, Digits& digits) const {
  std::array<uint8_t, SHA256_DIGEST_LENGTH> digest{};
  SHA256_CTX state = pads_->inner;
  SHA256_Update(&state, text.data(), text.size());
  SHA256_Final(digest.data(), &state);
  state = pads_->outer;
  SHA256_Update(&state, digest.data(), digest.size());
  SHA256_Final(digest.data(), &state);
  for (char* out = digits.data(); const uint8_t byte : digest) {
    *out++ = "0123456789abcdef"[byte >> 4];
    *out++ = "0123456789abcdef"[byte & 15];
  }
  return {digits.data(), digits.size()};
}

}  // namespace tidemark

#pragma GCC diagnostic pop
