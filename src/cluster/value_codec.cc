#include "cluster/value_codec.h"

#include <openssl/evp.h>
#include <openssl/rand.h>
#include <openssl/sha.h>
#include <zlib.h>

#include <memory>
#include <optional>

#include "base/text.h"
#include "base/units.h"

namespace tidemark::cluster {
namespace {

// The first byte of an encoded value. After kPlain comes the packed value. After kEncrypted come a
// nonce, a tag and the packed value in encrypted form.
constexpr char kPlain = 'z';
constexpr char kEncrypted = 'k';
constexpr size_t kNonceBytes = 12;
constexpr size_t kTagBytes = 16;
constexpr size_t kValueBytesMax = 256 * kMiB;

unsigned char* Raw(char* bytes) { return reinterpret_cast<unsigned char*>(bytes); }
const unsigned char* Raw(const char* bytes) {
  return reinterpret_cast<const unsigned char*>(bytes);
}

// Returns the value's size, a space, and the value as a zlib stream.
std::string Pack(std::string_view value) {
  uLongf size = compressBound(value.size());
  std::string stream(size, '\0');
  if (compress(Raw(stream.data()), &size, Raw(value.data()), value.size()) != Z_OK)
    throw std::bad_alloc();
  return std::to_string(value.size()) + " " + stream.substr(0, size);
}

std::optional<std::string> Unpack(std::string_view packed) {
  const size_t space = packed.find(' ');
  const auto stated = ParseNumber<size_t>(packed.substr(0, space));
  if (space == std::string_view::npos || !stated || *stated > kValueBytesMax) return std::nullopt;
  packed.remove_prefix(space + 1);
  std::string value(*stated, '\0');
  uLongf size = value.size();
  if (uncompress(Raw(value.data()), &size, Raw(packed.data()), packed.size()) != Z_OK ||
      size != *stated)
    return std::nullopt;
  return value;
}

// Encrypts or decrypts `body` in place. `body` is the nonce, the tag and the text.
bool Crypt(bool encrypts, const std::string& key, std::string_view place, std::string& body) {
  const std::unique_ptr<EVP_CIPHER_CTX, decltype(&EVP_CIPHER_CTX_free)> owner(EVP_CIPHER_CTX_new(),
                                                                              EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* cipher = owner.get();
  unsigned char* nonce = Raw(body.data());
  unsigned char* tag = nonce + kNonceBytes;
  unsigned char* text = tag + kTagBytes;
  int size = 0;
  return cipher != nullptr && (!encrypts || RAND_bytes(nonce, kNonceBytes) == 1) &&
         EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), nullptr, Raw(key.data()), nonce,
                           encrypts ? 1 : 0) == 1 &&
         EVP_CipherUpdate(cipher, nullptr, &size, Raw(place.data()),
                          static_cast<int>(place.size())) == 1 &&
         EVP_CipherUpdate(cipher, text, &size, text,
                          static_cast<int>(body.size() - kNonceBytes - kTagBytes)) == 1 &&
         (encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, kTagBytes, tag) == 1) &&
         EVP_CipherFinal_ex(cipher, text + size, &size) == 1 &&
         (!encrypts || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, kTagBytes, tag) == 1);
}

}  // namespace

ValueCodec::ValueCodec(std::string_view key) : key_(key.empty() ? 0 : SHA256_DIGEST_LENGTH, '\0') {
  if (!key.empty()) SHA256(Raw(key.data()), key.size(), Raw(key_.data()));
}

bool ValueCodec::IsEncrypted(std::string_view encoded) { return encoded.starts_with(kEncrypted); }

std::string ValueCodec::Encode(std::string_view place, std::string_view value) const {
  if (key_.empty()) return kPlain + Pack(value);
  std::string body = std::string(kNonceBytes + kTagBytes, '\0') + Pack(value);
  if (!Crypt(true, key_, place, body)) throw std::bad_alloc();
  return kEncrypted + body;
}

Result<std::string> ValueCodec::Decode(std::string_view place, std::string_view encoded) const {
  const Error damaged{"it is damaged", "restore etcd from a snapshot", Retry::kNever};
  if (!encoded.starts_with(kPlain) && !encoded.starts_with(kEncrypted)) return damaged;
  const char* set_key = "set TIDEMARK_CLUSTER_KEY as the other workers have it";
  if (encoded.starts_with(kEncrypted) && key_.empty()) return Error{"it is encrypted", set_key};
  if (encoded.starts_with(kPlain) && !key_.empty()) {
    return Error{"it was written without a key",
                 "stop all workers, and give each the same TIDEMARK_CLUSTER_KEY"};
  }
  std::string body(encoded.substr(1));
  if (!key_.empty()) {
    if (body.size() < kNonceBytes + kTagBytes || !Crypt(false, key_, place, body)) {
      return Error{"it is encrypted with another key, or damaged", set_key};
    }
    body.erase(0, kNonceBytes + kTagBytes);
  }
  auto value = Unpack(body);
  if (!value) return damaged;
  return *std::move(value);
}

}  // namespace tidemark::cluster
