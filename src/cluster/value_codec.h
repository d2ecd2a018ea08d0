#pragma once

#include <string>
#include <string_view>

#include "base/error.h"

namespace tidemark::cluster {

// Compresses values for etcd and, given an encryption key, encrypts them with AES-256-GCM. `place`,
// the value's key in etcd, is authenticated with the value. For any number of threads.
class ValueCodec {
 public:
  explicit ValueCodec(std::string_view key) : key_(key) {}

  bool encrypts() const { return !key_.empty(); }
  static bool IsEncrypted(std::string_view encoded);

  std::string Encode(std::string_view place, std::string_view value) const;
  Result<std::string> Decode(std::string_view place, std::string_view encoded) const;

 private:
  std::string key_;
};

}  // namespace tidemark::cluster
