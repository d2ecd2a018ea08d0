#include "cluster/value_codec.h"

#include <zlib.h>

#include <optional>

#include "base/cipher.h"
#include "base/text.h"
#include "base/units.h"

namespace tidemark::cluster {
namespace {

// The first byte of an encoded value. After kPlain comes the packed value. After kEncrypted come a
// nonce, a tag and the packed value in encrypted form.
constexpr char kPlain = 'z';
constexpr char kEncrypted = 'k';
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

}  // namespace

bool ValueCodec::IsEncrypted(std::string_view encoded) { return encoded.starts_with(kEncrypted); }

std::string ValueCodec::Encode(std::string_view place, std::string_view value) const {
  if (key_.empty()) return kPlain + Pack(value);
  return kEncrypted + Encrypt(key_, place, Pack(value));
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
  std::optional<std::string> body(encoded.substr(1));
  if (!key_.empty()) body = Decrypt(key_, place, *std::move(body));
  if (!body) return Error{"it is encrypted with another key, or damaged", set_key};
  auto value = Unpack(*body);
  if (!value) return damaged;
  return *std::move(value);
}

}  // namespace tidemark::cluster
