#pragma once

#include <optional>
#include <string>
#include <string_view>

// AES-256-GCM, under the SHA-256 of a secret. `place` says where a text belongs, and is
// authenticated with it.
namespace tidemark {

// Returns a random nonce, the tag, and the encrypted text.
std::string Encrypt(std::string_view secret, std::string_view place, std::string_view text);
// Returns nothing for another secret or place, or after damage.
std::optional<std::string> Decrypt(std::string_view secret, std::string_view place,
                                   std::string encrypted);

}  // namespace tidemark
