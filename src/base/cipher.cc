#include "base/cipher.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <memory>

namespace tidemark {
namespace {

constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;

// Encrypts or decrypts `body` in place. `body` is the nonce, the tag and the text.
bool Crypt(bool encrypts, std::string_view secret, std::string_view place, std::string& body) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> key{};
  SHA256(reinterpret_cast<const unsigned char*>(secret.data()), secret.size(), key.data());
  EVP_CIPHER_CTX* cipher = owner.get();
  auto* nonce = reinterpret_cast<unsigned char*>(body.data());
  unsigned char* tag = nonce + kNonceBytes;
  unsigned char* text = tag + kTagBytes;
  int size = 0;
  return cipher != nullptr && (!encrypts || RAND_bytes(nonce, kNonceBytes) == 1) &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, key.data(), nonce,
                           encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, nullptr, &size,
                          reinterpret_cast<const unsigned char*>(place.data()),
                          static_cast<int>(place.size())) == 1 &&
         EVP_CipherUpdate(cipher, text, &size, text,
                          static_cast<int>(body.size() - kNonceBytes - kTagBytes)) == 1 &&
         (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, kTagBytes, tag) == 1) &&
         EVP_CipherFinal_ex(cipher, text + size, &size) == 1 &&
         (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, kTagBytes, tag) == 1);
}

}  // namespace

std::string Encrypt(std::string_view secret, std::string_view place, std::string_view text) {
  std::string body = std::string(kNonceBytes + kTagBytes, '\0').append(text);
  if (!Crypt(true, secret, place, body)) throw std::bad_alloc();
  return body;
}

std::optional<std::string> Decrypt(std::string_view secret, std::string_view place,
                                   std::string encrypted) {
  if (encrypted.size() < kNonceBytes + kTagBytes || !Crypt(false, secret, place, encrypted))
    return std::nullopt;
  return encrypted.substr(kNonceBytes + kTagBytes);
}

}  // namespace tidemark
